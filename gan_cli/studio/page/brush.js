// The transparent canvas over the preview, on which the user draws strokes and inpainting masks.

import { getElement } from "./dom.js";

const CANVAS_LONGER_SIDE = 448; // in pixels

/** Set up the canvas. `handleStroke(isMask, blobPromise)` receives each finished stroke as a PNG. */
export function initializeBrush(handleStroke) {
  const canvas = getElement("stroke-canvas");
  const context = canvas.getContext("2d");
  const previewImage = getElement("preview-image");
  const inpaintMode = getElement("inpaint-mode");
  let isDrawing = false;

  /** Give the canvas the preview's aspect ratio. Assigning a size would clear a stroke. */
  function resizeCanvas() {
    const { naturalWidth, naturalHeight } = previewImage;
    const scale = CANVAS_LONGER_SIDE / Math.max(naturalWidth, naturalHeight);
    const width = Math.round(naturalWidth * scale);
    const height = Math.round(naturalHeight * scale);
    getElement("image-container").style.maxWidth = `${width}px`;
    if (canvas.width !== width || canvas.height !== height) {
      canvas.width = width;
      canvas.height = height;
    }
  }

  function startStroke(event) {
    isDrawing = true;
    canvas.setPointerCapture(event.pointerId);
    const brushFraction = getElement("brush-size").value / 100;
    context.strokeStyle = inpaintMode.checked ? "white" : getElement("brush-color").value;
    context.lineWidth = brushFraction * Math.min(canvas.width, canvas.height);
    context.lineCap = "round";
    context.lineJoin = "round";
    context.beginPath();
    extendStroke(event);
  }

  function extendStroke({ offsetX, offsetY }) {
    if (!isDrawing) return;
    const scale = canvas.width / canvas.clientWidth;
    context.lineTo(offsetX * scale, offsetY * scale);
    // The segment has a nonzero length, so that a click without movement draws a dot.
    context.lineTo(offsetX * scale + 0.01, offsetY * scale);
    context.stroke();
  }

  function finishStroke() {
    isDrawing = false;
    const blobPromise = new Promise((resolve) => canvas.toBlob(resolve));
    context.clearRect(0, 0, canvas.width, canvas.height);
    handleStroke(inpaintMode.checked, blobPromise);
  }

  previewImage.onload = resizeCanvas;
  canvas.onpointerdown = startStroke;
  canvas.onpointermove = extendStroke;
  canvas.onlostpointercapture = finishStroke;
}
