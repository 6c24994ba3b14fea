/** After Okabe and Ito, whose colours stay apart under colour blindness and on both backgrounds. */
export const PALETTE = {
  blue: "#2f7fc1",
  sky: "#6cbcea",
  indigo: "#6a5fc7",
  pink: "#cc79a7",
  orange: "#e69f00",
  red: "#d55e00",
  green: "#109e78",
  yellow: "#d9c93b",
  grey: "#98a1ad",
};

const ROLE_COLORS: Record<string, string> = {
  Kernel: PALETTE.blue,
  Memcpy: PALETTE.sky,
  Memset: PALETTE.indigo,
  Communication: PALETTE.pink,
  Runtime: PALETTE.orange,
  DataLoader: PALETTE.red,
  "CPU Exec": PALETTE.green,
};

export const roleColor = (role: string) => ROLE_COLORS[role] ?? PALETTE.grey;

export const HOST_COLOR = roleColor("CPU Exec");
export const DEVICE_COLOR = roleColor("Kernel");

/** A steady, muted colour per name, for slices and flames. Dark text is readable on all of them. */
export function nameColor(name: string, isDark: boolean, [fromHue, toHue] = [0, 360]): string {
  let hash = 0;
  for (const character of name.replace(/\d+/g, "").slice(0, 200)) hash = (hash * 31 + character.charCodeAt(0)) >>> 0;
  return `hsl(${fromHue + ((hash * 137) % (toHue - fromHue))} ${isDark ? "36% 62%" : "52% 77%"})`;
}
