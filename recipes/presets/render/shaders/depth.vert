out vec3 uvz; flat out float cutout;
void main() {
    gl_Position = matrix * vec4(turn(position * part[3].xyz) + origin(), 1);
    uvz = vec3(uv, gl_Position.w);
    cutout = extra.y > 2.5 ? extra.x : -1.0;
}
