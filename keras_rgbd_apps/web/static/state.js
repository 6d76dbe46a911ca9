// The state of one open image, and which server results it still lacks.

const DEPTH_SETTINGS = ["fov", "isRoom", "known"];

/** The settings on which each view depends, in the order in which views are loaded. */
const VIEW_SETTINGS = {
  image: [],
  depth: DEPTH_SETTINGS,
  cutout: ["boundingBox", "background", "backgroundVersion", "isCropped"],
  normals: DEPTH_SETTINGS,
  bokeh: [...DEPTH_SETTINGS, "focusPoint"],
  mesh: DEPTH_SETTINGS,
};

export class ImageState {
  view = "image";
  /** "known" or "box" while the next selection on the image adds one. */
  pendingTool = null;
  settings = {
    fov: "",
    isRoom: false,
    known: [],
    points: [],
    focusPoint: null,
    boundingBox: null,
    background: "transparent",
    backgroundVersion: 0,
    isCropped: false,
  };
  report = null;
  /** The `getKey` that `report` describes. */
  reportKey = null;
  /** Object URLs by view. */
  viewUrls = {};
  /** By view, and for "report": the `getKey` at which it was last requested. */
  requestedKeys = {};

  constructor(image) {
    this.image = image;
  }

  getKey(name) {
    if (name === "report") return JSON.stringify(this.settings);
    const settings = { ...this.settings, known: this.settings.known.filter((point) => point.text) };
    return JSON.stringify(VIEW_SETTINGS[name].map((key) => settings[key]));
  }

  /** Whether the image has this view: a panorama has no mesh, and an image without an object no cut-out. */
  hasView(name) {
    return name === "image" || Boolean(this.report?.downloads[name]);
  }

  /** Return the most urgent result that is out of date, if any. The mesh is loaded only while it is shown. */
  findStaleResult() {
    const thumbnails = Object.keys(VIEW_SETTINGS).filter((name) => name !== "mesh");
    return ["image", "report", this.view, ...thumbnails].find(
      (name) => (name === "report" || this.hasView(name)) && this.requestedKeys[name] !== this.getKey(name),
    );
  }

  /** Return the view to draw on the stage. A box is drawn on the whole image. */
  getStageView() {
    return this.pendingTool === "box" || !this.hasView(this.view) || !this.viewUrls[this.view] ? "image" : this.view;
  }

  getTool() {
    return this.pendingTool ?? { cutout: "none", bokeh: "focus", mesh: "mesh" }[this.view] ?? "read";
  }
}
