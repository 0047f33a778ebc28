// The charts, sample player, copy buttons, table sorting and automatic reload of the HTML reports.
"use strict";

const CHART_HEIGHT_PX = 230;
const MAX_POINTS_WITH_MARKERS = 30;
const FRAME_DURATION_MS = 400;
const COPY_FEEDBACK_MS = 1500;
const RELOAD_INTERVAL_SECONDS = 10;
const STALE_AFTER_SECONDS = 600;
// The tick spacings 1, 2, 5, 10, 20 and so on, for an axis that must have no fractional ticks.
const INTEGER_TICK_INCREMENTS = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap(
  (exponent) => [1, 2, 5].map((mantissa) => mantissa * 10 ** exponent),
);

/** Return the elements below `root` that match `selector`, as an array. */
function queryAll(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

/** Format `value` as an integer from 1,000 on, and with four significant digits below that. */
function formatNumber(value) {
  if (Math.abs(value) >= 1000) return Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(4)));
}

/** Return the index of the element of `values` that is nearest to `target`. */
function findNearestIndex(values, target) {
  let nearestIndex = 0;
  values.forEach((value, index) => {
    if (Math.abs(value - target) < Math.abs(values[nearestIndex] - target)) nearestIndex = index;
  });
  return nearestIndex;
}

/** Fill the `legend` element with the values of each of `chart`'s series at `x`. */
function renderLegend(legend, chart, x) {
  const position = document.createElement("span");
  position.textContent = `${chart.x_label} ${formatNumber(x)}`;
  const entries = chart.series.map((series) => {
    const values = series.curves.map(([xs, ys]) => formatNumber(ys[findNearestIndex(xs, x)]));
    const swatch = document.createElement("i");
    swatch.style.background = series.color;
    const entry = document.createElement("span");
    entry.append(swatch, `${series.label}: ${values.join(", ")}`);
    return entry;
  });
  legend.replaceChildren(position, ...entries);
}

/** Return uPlot's options for the x and y axes of `chart`. */
function createAxisOptions(chart) {
  const sharedOptions = {
    values: (_plot, ticks) => ticks.map((tick) => (tick === null ? "" : formatNumber(tick))),
    labelFont: "12px system-ui",
    labelSize: 18,
    grid: { stroke: "#eceef2", width: 1 },
  };
  const xAxis = { ...sharedOptions, label: chart.x_label, size: 32, space: 60 };
  if (chart.has_integer_x) xAxis.incrs = INTEGER_TICK_INCREMENTS;
  return [xAxis, { ...sharedOptions, label: chart.y_label, size: 52 }];
}

/** Return uPlot's options for each curve of `chart`. */
function createCurveOptions(chart) {
  return chart.series.flatMap(({ color, curves }) => curves.map(([xs]) => ({
    stroke: color,
    width: 1.5,
    spanGaps: true,
    points: { show: xs.length < MAX_POINTS_WITH_MARKERS, fill: color },
  })));
}

/** Draw the chart whose JSON is embedded in `figure`, and set `figure.plot` and `figure.isZoomed`. */
function setUpChart(figure) {
  const chart = JSON.parse(figure.querySelector("script").textContent);
  const container = figure.querySelector(".plot");
  const legend = figure.querySelector(".legend");
  const data = uPlot.join(chart.series.flatMap((series) => series.curves));
  const xValues = data[0];
  const minX = xValues[0];
  const maxX = xValues.at(-1);
  let cursorX = maxX;

  function handleCursorMove({ cursor }) {
    cursorX = xValues[cursor.idx] ?? cursorX;
    renderLegend(legend, chart, cursorX);
  }

  function getXRange(_plot, min, max) {
    // A chart with a single x value has no extent, so the value is centered.
    return minX < maxX ? [min, max] : [0, 2 * maxX || 1];
  }

  const getSize = () => ({ width: container.clientWidth, height: CHART_HEIGHT_PX });
  const options = {
    ...getSize(),
    legend: { show: false },
    cursor: { y: false },
    scales: {
      x: { time: false, range: getXRange },
      y: { distr: chart.has_log_y ? 3 : 1 },  // uPlot's codes for logarithmic and linear
    },
    axes: createAxisOptions(chart),
    series: [{}, ...createCurveOptions(chart)],
    hooks: { setCursor: [handleCursorMove] },
  };
  const plot = new uPlot(options, data, container);
  renderLegend(legend, chart, cursorX);
  new ResizeObserver(() => plot.setSize(getSize())).observe(container);

  figure.querySelector(".zoom-in").onclick = () => {
    const { min, max } = plot.scales.x;
    plot.setScale("x", { min: (min + cursorX) / 2, max: (max + cursorX) / 2 });
  };
  figure.querySelector(".zoom-reset").onclick = () => plot.setScale("x", { min: minX, max: maxX });
  figure.plot = plot;
  figure.isZoomed = () => plot.scales.x.min > minX || plot.scales.x.max < maxX;
}

/** Make `slider` and the play button step through the sample grids. */
function setUpPlayer(slider) {
  const grids = queryAll(".grid");
  const playButton = document.getElementById("play");
  const lastIndex = grids.length - 1;
  let isPlaying = false;
  let timeoutId;

  function showFrame(frameIndex, shouldPlay) {
    clearTimeout(timeoutId);
    slider.value = frameIndex;
    grids.forEach((grid, index) => {
      grid.hidden = index !== frameIndex;
    });
    document.getElementById("step").textContent = grids[frameIndex].dataset.step;
    isPlaying = shouldPlay && frameIndex < lastIndex;
    playButton.textContent = isPlaying ? "Pause" : "Play";
    if (isPlaying) timeoutId = setTimeout(showFrame, FRAME_DURATION_MS, frameIndex + 1, true);
  }

  slider.oninput = () => showFrame(slider.valueAsNumber, false);
  playButton.onclick = () => {
    const shouldRewind = !isPlaying && slider.valueAsNumber === lastIndex;
    showFrame(shouldRewind ? 0 : slider.valueAsNumber, !isPlaying);
  };
}

/** Make `button` copy the command beside it. Plain HTTP has no clipboard, so there it only selects. */
function setUpCopyButton(button) {
  button.onclick = async () => {
    const commandLine = button.parentNode.querySelector("pre");
    getSelection().selectAllChildren(commandLine);
    await navigator.clipboard?.writeText(commandLine.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => {
      button.textContent = "Copy";
    }, COPY_FEEDBACK_MS);
  };
}

/** Fill `element` with the shell command that changes to the directory of this page's file URL. */
function setUpChangeDirectory(element) {
  const directory = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "");
  const isWindowsPath = /^\/[A-Za-z]:/.test(directory);
  element.querySelector("pre").textContent = isWindowsPath
    ? `pushd "${directory.slice(1)}"`
    : `cd '${directory.replaceAll("'", "'\\''")}'`;
  element.hidden = location.protocol !== "file:";
}

/** Compare two table cells in `direction` (1 or -1). Missing numbers always sort last. */
function compareCells(cell, otherCell, direction) {
  if (!("number" in cell.dataset)) {
    return direction * cell.textContent.localeCompare(otherCell.textContent, undefined, { numeric: true });
  }
  const missingOrder = Number(cell.dataset.number === "") - Number(otherCell.dataset.number === "");
  return missingOrder || direction * (cell.dataset.number - otherCell.dataset.number);
}

/** Make a click on `header` sort its table by that column. Failed rows always sort last. */
function setUpSorting(header) {
  header.onclick = () => {
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    for (const sibling of header.parentNode.children) sibling.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";
    const column = header.cellIndex;
    const tableBody = header.closest("table").tBodies[0];
    const sortedRows = [...tableBody.rows].sort((row, otherRow) => {
      const failedOrder = Number("failed" in row.dataset) - Number("failed" in otherRow.dataset);
      return failedOrder || compareCells(row.cells[column], otherRow.cells[column], direction);
    });
    tableBody.append(...sortedRows);
  };
}

/** Make a click anywhere in the table row of `link` follow it. */
function setUpRowLink(link) {
  link.closest("tr").onclick = (event) => {
    if (!event.target.closest("a")) link.click();
  };
}

/** Return whether the user has zoomed, seeked, sorted or expanded anything. */
function hasUserChanges() {
  const slider = document.getElementById("slider");
  if (slider && slider.value !== slider.max) return true;
  if (queryAll(".chart").some((figure) => figure.isZoomed())) return true;
  return document.querySelector("[aria-sort], details[open]") !== null;
}

/** Reload periodically, since a file page gets no change events, unless that would reset the view. */
function startAutoReload() {
  const ageSeconds = (Date.now() - Date.parse(document.querySelector("time").dateTime)) / 1000;
  if (ageSeconds > STALE_AFTER_SECONDS) {
    document.getElementById("reload-status").textContent =
      "The page has not been updated since, so training may have stopped.";
  }
  setInterval(() => {
    if (!hasUserChanges()) location.reload();
  }, 1000 * RELOAD_INTERVAL_SECONDS);
}

queryAll(".chart").forEach(setUpChart);
queryAll("#slider").forEach(setUpPlayer);
queryAll(".copy").forEach(setUpCopyButton);
queryAll("#change-directory").forEach(setUpChangeDirectory);
queryAll("th:has(button)").forEach(setUpSorting);
queryAll("tbody a").forEach(setUpRowLink);
if ("running" in document.body.dataset) startAutoReload();
