/** Data that must not be cached: how it is marked, and how it is recognised in a request. */

export declare function tainted<Data>(block: Data): Data;
export declare function restricted<Data>(block: Data): Data;
