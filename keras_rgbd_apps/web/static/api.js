// Requests to the server. A failure throws an Error whose message is meant for the user.

async function sendRequest(path, parameters = {}, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, options).catch(() => {
    throw new Error("The server has stopped. Run jldcf app again, and reload this page.");
  });
  if (response.ok) return response;
  throw new Error(response.status < 500 ? await response.text() : "The server failed. Its terminal shows the cause.");
}

/** Upload `file`, or without one open the sample. Resolves to { id, name, width, height, credit }. */
export async function openImage(file) {
  const path = file ? "images" : "images/sample";
  return (await sendRequest(path, { name: file?.name ?? "" }, { method: "POST", body: file })).json();
}

export function closeImage(image) {
  sendRequest(`images/${image.id}`, {}, { method: "DELETE", keepalive: true }).catch(() => {});
}

export function uploadBackground(image, file) {
  return sendRequest(`images/${image.id}/background`, { name: file.name }, { method: "PUT", body: file });
}

/** Fetch "report", "views/NAME" or "downloads/NAME" for `settings`. */
export function fetchResult(image, path, settings) {
  return sendRequest(`images/${image.id}/${path}`, { settings: JSON.stringify(settings) });
}
