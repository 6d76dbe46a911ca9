#version 330
uniform sampler2D colours;
out vec2 ndc; flat out float exposure;
void main() {
    ndc = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0;
    gl_Position = vec4(ndc, 0, 1);
    float mean = 0.0;
    for (int i = 0; i < 49; i++) mean += dot(textureLod(colours, (vec2(i % 7, i / 7) + 0.5) / 7.0, 6.0).rgb, vec3(0.3, 0.56, 0.14)) / 49.0;
    exposure = pow(0.27 * (1.0 - mean) / (mean + 0.004), 0.8);
}
