// Moves Node's wall clock to that of the tests.
const offsetMs = Number(process.env.TEST_CLOCK_OFFSET) * 1000;
const realNow = Date.now;

Date.now = () => realNow() + offsetMs;
globalThis.Date = new Proxy(Date, {
  construct: (RealDate, values) => (values.length > 0 ? new RealDate(...values) : new RealDate(Date.now())),
});
