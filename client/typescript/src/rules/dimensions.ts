/** The dimensions: the labels of a call that reports filter and group by. */

import { asLabel, ID_LENGTH, isLabel, MODEL_LENGTH, NAME_LENGTH, nameAsLabel } from "./labels.js";

/** Whom a policy decides for. */
export interface PolicyTarget {
  agent: string | null;
  seat: string | null;
  provider: string;
  model: string;
}

const REPORT_ONLY_DIMENSIONS = [
  { name: "team", length: NAME_LENGTH, morePunctuation: "" },
  { name: "user", length: ID_LENGTH, morePunctuation: "@+" },
  { name: "release", length: NAME_LENGTH, morePunctuation: "+" },
] as const;

type ReportOnlyName = (typeof REPORT_ONLY_DIMENSIONS)[number]["name"];
export type ReportOnlyNames = Partial<Record<ReportOnlyName, string | number | null>>;
type ReportOnlyLabels = Partial<Record<ReportOnlyName, string>>;
type Labels = ReportOnlyLabels & { provider: string; model: string; agent?: string; seat?: string };

/** The team, user and release among `names`, as fields of an event. */
function reportOnlyLabels(names: ReportOnlyNames): ReportOnlyLabels {
  const labels: ReportOnlyLabels = {};
  for (const { name, length, morePunctuation } of REPORT_ONLY_DIMENSIONS) {
    const text = String(names[name] || "").trim();
    if (text) labels[name] = isLabel(text, length, morePunctuation) ? text : nameAsLabel(text);
  }
  return labels;
}

/** The dimensions among `names`, as fields of an event. */
export function labelsToSend(names: PolicyTarget & ReportOnlyNames): Labels {
  const labels: Labels = { provider: asLabel(names.provider), model: asLabel(names.model, MODEL_LENGTH) };
  if (names.agent) labels.agent = asLabel(names.agent);
  if (names.seat) labels.seat = asLabel(names.seat);
  return { ...labels, ...reportOnlyLabels(names) };
}
