#version 330
uniform mat4 matrix;
uniform vec4 part[7];  // 0-2 rotation rows and position; 3 scale, glow; 4 tint, layer; 5 span, mapping, gloss; 6 mottle
in vec3 position; in vec2 uv; in vec2 extra;
vec3 turn(vec3 v) { return vec3(dot(part[0].xyz, v), dot(part[1].xyz, v), dot(part[2].xyz, v)); }
vec3 origin() { return vec3(part[0].w, part[1].w, part[2].w); }
