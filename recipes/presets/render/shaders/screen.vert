#version 330
out vec2 ndc;
void main() { ndc = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0; gl_Position = vec4(ndc, 0.999999, 1); }
