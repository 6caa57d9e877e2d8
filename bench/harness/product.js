import { createRequire } from 'node:module';
import { join } from 'node:path';

/** Loads an entry point of the built package by its public name, such as `tickrow/redis`. */
export const load = (name) => createRequire(join(process.env.TICKROW_BENCH_PACKAGE, 'package.json'))(name);
