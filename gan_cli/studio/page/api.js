// The client of the server's endpoints, and the queue that serializes user actions.

import { getElement } from "./dom.js";

let maxUploadMegabytes = Infinity;
let taskQueue = Promise.resolve();
let pendingTaskCount = 0;

/** Return the description of the model, and store the server's upload limit. */
export async function fetchModelDescription() {
  const description = await callEndpoint("describe_model");
  maxUploadMegabytes = description.max_upload_megabytes;
  return description;
}

/**
 * POST the non-empty `fields` to the endpoint `name`, and return the parsed JSON response.
 * A failure throws an Error whose message is meant for the user.
 */
export async function callEndpoint(name, fields = {}) {
  if (fields.file?.size > maxUploadMegabytes * 2 ** 20) {
    throw new Error(`The file exceeds ${maxUploadMegabytes} MB. Downscale or compress it.`);
  }
  const body = new FormData();
  for (const [key, value] of Object.entries(fields)) {
    if (value !== "") body.append(key, value);
  }
  let response;
  try {
    response = await fetch(`/api/${name}`, { method: "POST", body, headers: { "X-Studio": "1" } });
  } catch {
    throw new Error("The gan-studio server is not running. Start it again.");
  }
  const result = await response.json().catch(() => ({
    error: `The request failed with HTTP status ${response.status}. See the server's terminal.`,
  }));
  if (result.error) throw new Error(result.error);
  return result;
}

/**
 * Run `task` after all earlier tasks, so that each edit starts from the result of the previous one.
 * The page shows `statusText` while the task runs, and the error message if it fails.
 */
export function enqueueTask(statusText, task) {
  updatePendingTaskCount(1);
  taskQueue = taskQueue.then(async () => {
    showStatus(statusText);
    try {
      await task();
      showStatus("");
    } catch (error) {
      showStatus(error.message, "error");
    }
    updatePendingTaskCount(-1);
  });
}

function updatePendingTaskCount(increment) {
  pendingTaskCount += increment;
  document.body.classList.toggle("busy", pendingTaskCount > 0);
}

function showStatus(text, className = "") {
  const statusMessage = getElement("status-message");
  statusMessage.textContent = text;
  statusMessage.className = className;
}
