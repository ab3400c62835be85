import { h } from "./dom.js";
import { row } from "./widgets.js";

const MAX_HEIGHT = "66vh";

/** An image under a layer of labels, with opacity, zoom, and panning by drag or arrow keys. */
export function viewer({ src, alt, width, height, opacity = 0.5 }, layer) {
  layer?.classList.add("layer");
  const fitted = `min(100%, ${MAX_HEIGHT} * ${width / height})`;
  const sheet = h("div", { style: { width: fitted } }, h("img", { src, alt, draggable: "false" }), layer);
  const frame = h("div", {
    class: "viewer",
    tabindex: 0,
    role: "group",
    "aria-label": alt,
    style: { "--opacity": opacity, "aspect-ratio": width / height, "max-height": MAX_HEIGHT, width: "100%", overflow: "hidden" },
    onpointermove: (event) => {
      if (event.buttons && event.pointerType === "mouse") frame.scrollBy(-event.movementX, -event.movementY);
    },
  }, sheet);

  function zoom(factor) {
    const across = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
    const down = (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight;
    sheet.style.width = `calc(${fitted} * ${factor})`;
    frame.style.overflow = factor > 1 ? "auto" : "hidden";
    frame.scrollTo(across * frame.scrollWidth - frame.clientWidth / 2, down * frame.scrollHeight - frame.clientHeight / 2);
  }

  const slider = (name, value, max, change) =>
    h("label", { class: "row" }, h("small", {}, name),
      h("input", { type: "range", max, step: max / 20, value, oninput: ({ target }) => change(target.valueAsNumber) }));
  const controls = row(
    layer && slider("Opacity", opacity, 1, (value) => frame.style.setProperty("--opacity", value)),
    slider("Zoom", 0, 4, (doublings) => zoom(2 ** doublings)),
  );
  controls.style.columnGap = "24px";
  return [frame, controls];
}
