/** Data that must not be cached: how it is marked, and how it is recognised in a request. */

export { restricted, tainted } from "./marks.js";
