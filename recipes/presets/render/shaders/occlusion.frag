#version 330
uniform sampler2D depths;
uniform vec2 tangents; uniform float extent;
in vec2 ndc; out vec2 result;  // occlusion, depth
vec3 point(vec2 uv) {
    float size = float(textureSize(depths, 0).x);
    uv = (floor(uv * size) + 0.5) / size;
    float z = textureLod(depths, uv, 0.0).r;
    return vec3((uv * 2.0 - 1.0) * tangents, 1) * (z > 0.0 ? z : 1e4);
}
vec3 shorter(vec3 a, vec3 b) { return abs(a.z) < abs(b.z) ? a : b; }
void main() {
    vec2 uv = ndc * 0.5 + 0.5, pixel = vec2(1.0 / float(textureSize(depths, 0).x), 0);
    vec3 p = point(uv);
    vec3 n = normalize(cross(shorter(point(uv + pixel.yx) - p, p - point(uv - pixel.yx)),
                             shorter(point(uv + pixel) - p, p - point(uv - pixel))));
    float radius = min(extent * (1.0 + 0.06 * p.z), 0.22 * p.z), occlusion = 0.0;
    float phase = float(int(gl_FragCoord.x) % 3 + int(gl_FragCoord.y) % 3 * 3) / 9.0;  // tone mapping averages all nine
    vec2 arm = vec2(cos(6.2832 * phase), sin(6.2832 * phase)), reach = 0.5 * radius / (p.z * tangents);
    for (int i = 0; i < 8; i++) {
        vec3 d = point(clamp(uv + arm * reach * (float(i) + 0.2 + fract(4.0 * phase)) / 8.0, 0.001, 0.999)) - p;
        float d2 = dot(d, d) + 1e-8;
        occlusion += max(dot(d, n) * inversesqrt(d2) - 0.1, 0.0) * max(1.0 - d2 / (5.0 * radius * radius), 0.0);
        arm = mat2(-0.7374, 0.6755, -0.6755, -0.7374) * arm;
    }
    result = vec2(isnan(occlusion) ? 0.0 : occlusion * 0.27, p.z);
}
