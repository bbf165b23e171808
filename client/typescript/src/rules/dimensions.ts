/** Whom a policy decides for. */
export interface PolicyTarget {
  agent: string | null;
  seat: string | null;
  provider: string;
  model: string;
}
