/** The policy settings, one row each. The layers, the bundle and the reuse key all read `SETTINGS`. */

import { isList, isWholeNumber } from "../json.js";
import { MAX_SEGMENTS, segmentPosition } from "./segments.js";
import { COUNT_LIMIT } from "./usage.js";

// From the narrowest to the widest.
const SHARING = ["session", "principal", "workspace"] as const;
const LONGEST_KEEP_ALIVE_SECONDS = 7200;

export interface Settings {
  mode: "off" | "automatic" | "expert" | "disabled";
  breakpoints: string[];
  ttl_seconds: number | null;
  min_prefix_tokens: number | null;
  expected_reuses: number | null;
  strategy: "designed" | "within_run";
  sharing: (typeof SHARING)[number];
  share_instructions: boolean;
  caller_markers: "keep" | "replace";
  keep_alive_seconds: number;
}
export type SettingName = keyof Settings;

/** Whether a setting is part of the reuse key. `always` is for those of 0.1.0: a new one would change every key. */
export type KeyUse = "always" | "unless_default" | "never";

export interface Setting {
  accepts: (value: unknown) => boolean;
  default: Settings[SettingName];
  keyUse: KeyUse;
  /** Its values from the narrowest to the widest, if an agent's own documents may not widen what the server set. */
  localLimitOrder?: readonly unknown[];
  /** Whether it travels in the bundle's `optional_settings`, since an old client may safely ignore it. */
  mayBeIgnored?: boolean;
}

function oneOf(...choices: unknown[]): Setting["accepts"] {
  return (value) => choices.includes(value);
}

function wholeNumberFrom(lowest: number, highest = COUNT_LIMIT - 1): Setting["accepts"] {
  return (value) => isWholeNumber(value) && lowest <= value && value <= highest;
}

function isSegmentIds(value: unknown): boolean {
  if (!isList(value) || value.length > MAX_SEGMENTS) return false;
  return value.every((item) => typeof item === "string" && segmentPosition(item) !== null);
}

export const SETTINGS: Record<SettingName, Setting> = {
  mode: { accepts: oneOf("off", "automatic", "expert", "disabled"), default: "off", keyUse: "always" },
  breakpoints: { accepts: isSegmentIds, default: [], keyUse: "always" },
  ttl_seconds: { accepts: wholeNumberFrom(1), default: null, keyUse: "always" },
  min_prefix_tokens: { accepts: wholeNumberFrom(0), default: null, keyUse: "always" },
  expected_reuses: { accepts: wholeNumberFrom(0), default: null, keyUse: "always" },
  strategy: { accepts: oneOf("designed", "within_run"), default: "designed", keyUse: "always" },
  sharing: { accepts: oneOf(...SHARING), default: "session", keyUse: "always", localLimitOrder: SHARING },
  share_instructions: { accepts: oneOf(false, true), default: false, keyUse: "always", localLimitOrder: [false, true] },
  caller_markers: { accepts: oneOf("keep", "replace"), default: "keep", keyUse: "always" },
  keep_alive_seconds: {
    accepts: wholeNumberFrom(0, LONGEST_KEEP_ALIVE_SECONDS),
    default: 0,
    keyUse: "never",
    mayBeIgnored: true,
  },
};
export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];

export function isSettingName(name: string): name is SettingName {
  return Object.hasOwn(SETTINGS, name);
}
