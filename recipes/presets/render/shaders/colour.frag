#version 330
uniform sampler2DArray textures, surfaces;
uniform sampler2DShadow shadows;
uniform mat4 shadow_matrix;
uniform vec4 key_place;  // w: 1 for a lamp at xyz, 0 for the sun towards xyz
uniform vec3 eye, key, fill_place, fill, above, below, horizon;
uniform vec4 settings;  // 1 / reach^2, haze, shadow softness, shadow bias
in vec3 world, world_normal, coords, local_normal; in vec4 paint; flat in vec4 material;
out vec4 result;
void main() {
    vec3 albedo = paint.rgb;
    if (material.y > 1.5) {
        vec3 a = abs(local_normal);
        vec2 uv = a.y > max(a.x, a.z) ? coords.xz : a.x > a.z ? coords.zy : coords.xy;
        albedo *= texture(surfaces, vec3(uv, material.x)).rgb;
        albedo *= 1.0 + material.w * (texture(surfaces, vec3(uv * 0.043, 0)).r - 0.5);
    } else if (material.y != 0.0) {
        vec4 texel = texture(textures, vec3(coords.xy, material.x));
        if (material.y < 0.0 && texel.a < 0.5) discard;
        albedo *= texel.rgb;
    }
    albedo = albedo * albedo * 0.85 + 0.006;
    vec3 view = eye - world;
    float range = length(view);
    view /= range;
    vec3 n = normalize(world_normal);
    n = dot(n, cross(dFdx(world), dFdy(world))) < 0.0 ? -n : n;
    vec3 l = key_place.xyz - world * key_place.w, f = fill_place - world;
    float l2 = dot(l, l), f2 = dot(f, f);
    l *= inversesqrt(l2);
    vec4 s = shadow_matrix * vec4(world + (n + l * 0.5) * settings.w * (1.0 + 0.3 * l2 * key_place.w), 1);
    vec3 p = s.xyz / s.w * 0.5 + 0.5;
    float lit = 1.0, r = settings.z;
    if (s.w > 0.0 && max(abs(s.x), abs(s.y)) < s.w && p.z < 1.0)
        lit = 0.25 * (texture(shadows, p + vec3(r, 0.4 * r, 0)) + texture(shadows, p - vec3(r, 0.4 * r, 0))
                    + texture(shadows, p + vec3(-0.4 * r, r, 0)) + texture(shadows, p - vec3(-0.4 * r, r, 0)));
    vec3 direct = key * (lit * max(dot(n, l), 0.0) / (1.0 + key_place.w * l2 * settings.x));
    vec3 ambient = mix(below, above, 0.5 + 0.5 * n.y) * (1.0 + 0.14 * n.x + 0.07 * n.z)
                 + fill * (max(0.15 + 0.85 * dot(n, f) * inversesqrt(f2), 0.0) / (1.0 + f2 * settings.x));
    float gloss = paint.a, facing = dot(n, view), grazing = 1.0 - clamp(facing, 0.0, 1.0);
    grazing *= grazing;
    float shine = pow(max(dot(n, normalize(l + view)), 0.0), 10.0 + 150.0 * gloss * gloss) * gloss * 0.7;
    vec3 mirrored = mix(below * 0.5, above * 1.4, smoothstep(-0.1, 0.25, 2.0 * facing * n.y - view.y));
    vec3 c = albedo * (direct + ambient + material.z) + direct * shine + mirrored * gloss * gloss * (0.03 + 0.35 * grazing * grazing);
    float clear = exp(-range * settings.y);
    c = mix(horizon, c, clear);
    result = vec4(c / (1.0 + c), clear * (ambient.g + 0.35 * direct.g) / (ambient.g + direct.g + 2.0 * material.z));
    result = any(isnan(result)) ? vec4(0) : clamp(result, 0.0, 1.0);
}
