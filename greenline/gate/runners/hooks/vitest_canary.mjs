// Vitest runs this before each test file.
import { createRequire } from 'node:module';
import { afterAll, assert, expect } from 'vitest';

const require = createRequire(`${process.env.GREENLINE_HOOKS}/`);
const { doubt, matchersThatHold, watch, watchAssert } = require('./run.cjs');
const watches = [watchAssert(), watch({ "Vitest's assert": assert })];

afterAll(() => {
  const expects = [expect, globalThis.expect ?? expect];
  doubt([...watches.flatMap((changes) => changes()), ...expects.flatMap(matchersThatHold)]);
});
