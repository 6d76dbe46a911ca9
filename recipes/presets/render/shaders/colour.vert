in vec4 normal; in vec4 colour;
out vec3 world, world_normal, coords; out vec4 paint; flat out vec4 material;  // layer, source, glow, mottle
out vec3 local_normal;
void main() {
    vec3 local = position * part[3].xyz;
    world = turn(local) + origin();
    gl_Position = matrix * vec4(world, 1);
    local_normal = normalize(normal.xyz / part[3].xyz + 1e-9);
    world_normal = turn(local_normal);
    if (part[4].w >= 0.0 && extra.y > 0.5 && extra.y < 2.5) {
        paint = vec4(part[4].rgb * (extra.y > 1.5 ? colour.rgb : vec3(1)), part[5].w);
        material = vec4(part[4].w, 2, part[3].w, part[6].x);
        vec3 shift = part[5].z < 0.5 ? mat3(part[0].xyz, part[1].xyz, part[2].xyz) * origin() : part[3].xyz * vec3(0.5, 0, 0.5);
        coords = abs(part[5].z - 1.0) < 0.5 ? position + vec3(0.5, 0, 0.5) : (local + shift) / part[5].xyx;
    } else {
        paint = colour;
        material = vec4(extra.x, extra.x < 0.0 ? 0 : extra.y > 2.5 ? -1 : 1, part[3].w, 0);
        coords = vec3(uv, 0);
    }
}
