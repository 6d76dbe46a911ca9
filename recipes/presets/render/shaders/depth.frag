#version 330
uniform sampler2DArray textures;
in vec3 uvz; flat in float cutout; out float depth;
void main() {
    if (cutout >= 0.0 && texture(textures, vec3(uvz.xy, cutout)).a < 0.5) discard;
    depth = uvz.z;
}
