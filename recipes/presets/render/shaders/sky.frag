#version 330
uniform sampler2DArray surfaces;
uniform mat3 rays; uniform vec3 zenith, horizon, sun; uniform vec4 clouds;  // cover, scale, offset
in vec2 ndc; out vec4 result;
void main() {
    vec3 ray = normalize(rays * vec3(ndc, 1));
    float up = max(ray.y, 0.0), noise = texture(surfaces, vec3(ray.xz / (up + 0.15) * clouds.y + clouds.zw, 0)).r;
    vec3 c = mix(zenith, horizon, exp(-5.0 * up));
    float thick = noise + clouds.x - 1.0;
    c = mix(c, vec3(horizon.g) * (1.45 - 1.7 * clamp(thick - 0.1, 0.0, 0.5)), smoothstep(0.0, 0.2, thick) * smoothstep(0.0, 0.1, up));
    c += pow(max(dot(ray, sun), 0.0), 40.0) * vec3(1, 0.9, 0.7);
    result = vec4(c / (1.0 + c), 0);
}
