#version 330
uniform sampler2D colours, occlusions;
uniform vec3 gain, settings;  // vignette, contrast, saturation
in vec2 ndc; flat in float exposure; out vec4 result;
void main() {
    ivec2 here = ivec2(gl_FragCoord.xy), last = textureSize(occlusions, 0) - 1;
    vec4 texel = texelFetch(colours, here, 0);
    float z = texelFetch(occlusions, here, 0).g;
    vec2 sum = vec2(0);
    for (int i = 0; i < 9; i++) {
        vec2 tap = texelFetch(occlusions, clamp(here + ivec2(i % 3 - 1, i / 3 - 1), ivec2(0), last), 0).rg;
        sum += vec2(tap.r, 1) * step(abs(tap.g - z), 0.04 * z);
    }
    vec3 c = texel.rgb / max(1.0 - texel.rgb, 0.02) * (1.0 - texel.a * min(sum.x / sum.y, 0.8));
    c *= gain * exposure * (1.0 - settings.x * dot(ndc, ndc));
    c = pow(1.0 - exp(-1.35 * c), vec3(0.4545));
    c = mix(c, c * c * (3.0 - 2.0 * c), settings.y);
    result = vec4(mix(vec3(dot(c, vec3(0.3, 0.59, 0.11))), c, settings.z), 1);
}
