/** The colours and texts of slices, for one theme and one search. */
import { nameColor, roleColor } from "../../lib/colors";
import { cssColor } from "../../state/theme";
import { caption } from "./caption";
import { type Lane, pixelAt } from "./lanes";
import type { Label } from "./replies";

export const FONT = '11px Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif';
/** Most events have one of these roles, so their colour goes by name. */
const COMMON_ROLES = ["CPU Exec", "Kernel"];
/** Pink, red and orange are left to communication, data loading and runtime calls. */
const NAME_HUES: [number, number] = [62, 285];
/** Even a nearly idle pixel must show. */
const MIN_OPACITY = 0.35;

export interface Style {
  fill: string;
  rgb: number[];
  ink: string;
  text: string;
  textPx: number;
}

export function labelColor({ name, role }: Label, isDark: boolean): string {
  if (role === "Other") return isDark ? "#6b7482" : "#ccd2da";
  return COMMON_ROLES.includes(role) ? nameColor(name, isDark, NAME_HUES) : roleColor(role);
}

function context(width: number): CanvasRenderingContext2D {
  const found = Object.assign(document.createElement("canvas"), { width, height: 1 }).getContext("2d");
  if (!found) throw new Error("This browser cannot draw on a canvas");
  return found;
}

export class Look {
  readonly surface = cssColor("surface");
  readonly background = cssColor("background");
  readonly text = cssColor("text");
  readonly muted = cssColor("muted");
  readonly border = cssColor("border");
  readonly faint = cssColor("faint");
  readonly accent = cssColor("accent");
  readonly selected = cssColor("selected");
  private scratch = context(1);
  private words: string[];
  private styles = new WeakMap<Label, Style>();
  private strips = new WeakMap<Lane, HTMLCanvasElement | null>();

  constructor(
    readonly isDark: boolean,
    search: string,
  ) {
    this.words = search.toLowerCase().split(/\s+/);
    this.scratch.font = FONT;
  }

  style(label: Label): Style {
    let style = this.styles.get(label);
    if (!style) {
      const name = label.name.toLowerCase();
      const isMatch = this.words.every((word) => name.includes(word));
      // The canvas reads any CSS colour, and gives it back as #rrggbb.
      this.scratch.fillStyle = isMatch ? labelColor(label, this.isDark) : this.border;
      const fill = this.scratch.fillStyle;
      const [red = 0, green = 0, blue = 0] = [1, 3, 5].map((at) => parseInt(fill.slice(at, at + 2), 16));
      const ink = !isMatch ? this.muted : 0.3 * red + 0.59 * green + 0.11 * blue < 122 ? "#ffffff" : "#14181d";
      const text = caption(label.name);
      style = { fill, rgb: [red, green, blue], ink, text, textPx: this.scratch.measureText(text).width };
      this.styles.set(label, style);
    }
    return style;
  }

  /** All that is narrower than a pixel, as an image one pixel high. It is paler where the lane is more idle. */
  strip(lane: Lane): HTMLCanvasElement | null {
    let strip = this.strips.get(lane);
    if (strip === undefined) {
      let image: ImageData | undefined;
      for (const { left, right, label, busyShare } of lane.slices) {
        const at = 4 * pixelAt(lane, (left + right) / 2);
        if (busyShare === undefined || at < 0 || at >= 4 * lane.pixels) continue;
        image ??= new ImageData(lane.pixels, 1);
        image.data.set(this.style(label).rgb, at);
        image.data[at + 3] = Math.max(image.data[at + 3] ?? 0, 255 * (MIN_OPACITY + (1 - MIN_OPACITY) * busyShare));
      }
      const target = image && context(lane.pixels);
      if (image) target?.putImageData(image, 0, 0);
      this.strips.set(lane, (strip = target?.canvas ?? null));
    }
    return strip;
  }
}
