// Draws the server's GLB file, which has one textured primitive, and rotates it about its median depth.

import { ARROW_DIRECTIONS, clamp } from "./dom.js";

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec2 textureCoordinate;
uniform mat4 modelView;
uniform vec2 focal;
out vec2 uv;
void main() {
  vec4 point = modelView * vec4(position, 1);
  gl_Position = vec4(focal * point.xy, -point.z - 0.04, -point.z); // near plane at 0.02, far plane at infinity
  uv = textureCoordinate;
}`;
const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform sampler2D image;
in vec2 uv;
out vec4 colour;
void main() { colour = texture(image, uv); }`;

const INITIAL_ROTATION = { yaw: -7, pitch: 3 }; // in degrees
const MAX_ANGLE = 80;
const DEGREES_PER_PIXEL = 0.25;
const DEGREES_PER_KEY = 5;

export class MeshViewer {
  #canvas;
  #zoomInput;
  #gl;
  #program;
  #buffers;
  #mesh = null;
  #rotation = { ...INITIAL_ROTATION };

  /** `zoomInput` is a range input that holds the logarithm of the magnification. */
  constructor(canvas, zoomInput) {
    this.#canvas = canvas;
    this.#zoomInput = zoomInput;
    let previousEvent;
    canvas.onpointerdown = (event) => canvas.setPointerCapture((previousEvent = event).pointerId);
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId) || event.pointerId !== previousEvent.pointerId) return;
      this.#rotate(DEGREES_PER_PIXEL * (event.x - previousEvent.x), DEGREES_PER_PIXEL * (event.y - previousEvent.y));
      previousEvent = event;
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.#zoom(-0.05 * Math.sign(event.deltaY));
    };
    canvas.onkeydown = (event) => {
      const [direction, zoomStep] = [ARROW_DIRECTIONS[event.key], { "+": 0.1, "=": 0.1, "-": -0.1 }[event.key]];
      if (direction) this.#rotate(DEGREES_PER_KEY * direction[0], DEGREES_PER_KEY * direction[1]);
      else if (zoomStep && !event.ctrlKey && !event.metaKey) this.#zoom(zoomStep);
      else return;
      event.preventDefault();
    };
    zoomInput.oninput = () => this.#draw();
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  /** Show the GLB in `buffer`, from a camera with this tangent of half its vertical field of view. */
  async load(buffer, verticalTangent) {
    const { positions, textureCoordinates, indices, texture } = await parseGlb(buffer);
    const gl = (this.#gl ??= this.#createContext());
    [positions, textureCoordinates].forEach((values, location) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, this.#buffers[location]);
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, 3 - location, gl.FLOAT, false, 0, 0);
    });
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, indices, gl.STATIC_DRAW);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, texture);
    gl.generateMipmap(gl.TEXTURE_2D);
    const depths = positions.filter((_, index) => index % 3 === 2).sort();
    const [medianDepth, aspectRatio] = [-depths[depths.length >> 1], texture.width / texture.height];
    this.#mesh = { indexCount: indices.length, medianDepth, aspectRatio, verticalTangent };
    this.#draw();
  }

  clear() {
    this.#mesh = null;
    this.resetView();
  }

  resetView() {
    this.#rotation = { ...INITIAL_ROTATION };
    this.#zoomInput.value = 0;
    this.#draw();
  }

  #rotate(yawStep, pitchStep) {
    this.#rotation.yaw = clamp(this.#rotation.yaw + yawStep, -MAX_ANGLE, MAX_ANGLE);
    this.#rotation.pitch = clamp(this.#rotation.pitch + pitchStep, -MAX_ANGLE, MAX_ANGLE);
    this.#draw();
  }

  #zoom(step) {
    this.#zoomInput.valueAsNumber += step;
    this.#draw();
  }

  #createContext() {
    const gl = this.#canvas.getContext("webgl2");
    if (!gl) throw new Error("This browser has no WebGL 2 to show the mesh. You can still download it.");
    this.#program = gl.createProgram();
    for (const [type, source] of [
      [gl.VERTEX_SHADER, VERTEX_SHADER],
      [gl.FRAGMENT_SHADER, FRAGMENT_SHADER],
    ]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.#program, shader);
    }
    gl.linkProgram(this.#program);
    gl.useProgram(this.#program);
    gl.enable(gl.DEPTH_TEST);
    this.#buffers = [gl.createBuffer(), gl.createBuffer()];
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    return gl;
  }

  #draw() {
    const [gl, canvas] = [this.#gl, this.#canvas];
    if (!gl || !canvas.clientWidth) return;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    if (!this.#mesh) return;
    const { indexCount, medianDepth, aspectRatio, verticalTangent } = this.#mesh;
    const canvasAspectRatio = canvas.width / canvas.height;
    const magnification = 0.85 * Math.exp(this.#zoomInput.valueAsNumber) * Math.min(1, canvasAspectRatio / aspectRatio);
    const focal = magnification / verticalTangent;
    const modelView = new DOMMatrix()
      .translate(0, 0, -1)
      .rotate(this.#rotation.pitch, 0, 0)
      .rotate(0, this.#rotation.yaw, 0)
      .translate(0, 0, 1)
      .scale3d(1 / medianDepth);
    gl.uniformMatrix4fv(gl.getUniformLocation(this.#program, "modelView"), false, modelView.toFloat32Array());
    gl.uniform2f(gl.getUniformLocation(this.#program, "focal"), focal / canvasAspectRatio, focal);
    gl.drawElements(gl.TRIANGLES, indexCount, gl.UNSIGNED_INT, 0);
  }
}

async function parseGlb(buffer) {
  const jsonLength = new DataView(buffer).getUint32(12, true);
  const tree = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 20, jsonLength)));
  const readBufferView = ({ bufferView }) => {
    const { byteOffset, byteLength } = tree.bufferViews[bufferView];
    return buffer.slice(28 + jsonLength + byteOffset, 28 + jsonLength + byteOffset + byteLength);
  };
  const { attributes, indices } = tree.meshes[0].primitives[0];
  return {
    positions: new Float32Array(readBufferView(tree.accessors[attributes.POSITION])),
    textureCoordinates: new Float32Array(readBufferView(tree.accessors[attributes.TEXCOORD_0])),
    indices: new Uint32Array(readBufferView(tree.accessors[indices])),
    texture: await createImageBitmap(new Blob([readBufferView(tree.images[0])])),
  };
}
