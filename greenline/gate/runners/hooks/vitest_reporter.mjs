// Vitest imports reporters through its own loader. This hands it the one that the process already holds.
import { createRequire } from 'node:module';

export default createRequire(import.meta.url)(`${process.env.GREENLINE_HOOKS}/vitest.cjs`).Reporter;
