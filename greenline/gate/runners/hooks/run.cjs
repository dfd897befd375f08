// One run of a JavaScript test runner: its line to the gate, and the watch on its assertions.
'use strict';
// Bound now, because tests may replace them.
const { openSync, writeSync, closeSync, constants } = require('fs');
const path = require('path');

const ROOT = process.env.GREENLINE_ROOT;
const LONGEST = process.platform === 'darwin' ? 470 : 900; // characters, so that a line is written in one piece
const STOP_EARLY = Boolean(process.env.GREENLINE_STOP_EARLY);
let toldOfRed = false;

function write(run, event, value) {
  toldOfRed ||= event === 'failed' || event === 'broken';
  const pipe = openSync(`${__dirname}/channel`, constants.O_WRONLY);
  writeSync(pipe, `${run}\t${event}\t${value.replace(/\n/g, ' ').slice(0, LONGEST)}\n`);
  closeSync(pipe);
}

/** Ends the process at once if other commands run this runner's tests. */
function exitIfLeftOut(runner) {
  if (!(process.env.GREENLINE_WITHOUT ?? '').split(',').includes(runner)) return;
  write('runner', 'left out', runner);
  process.exit(0);
}

/** Begins a run, and returns the function that reports its events. `scope` is broken if it never ends. */
function begin(scope = '') {
  const name = require('crypto').randomBytes(12).toString('hex');
  const send = (event, value = '') => write(name, event, value);
  send('begin', scope);
  return send;
}

/** The start of the ids of a file's tests. */
function scopeOf(file) {
  return `${path.relative(ROOT, file)}::`;
}

/** The value of a `took` event. */
function took(milliseconds, scope) {
  return `${Math.round(milliseconds || 0)} ${scope}`;
}

/** Calls `last` with the exit code, after every other listener has had its say. */
function atExit(last) {
  const emit = process.emit;
  process.emit = function (event, ...values) {
    const heard = emit.call(this, event, ...values);
    if (event === 'exit') last(Number(process.exitCode ?? values[0]));
    return heard;
  };
}

/** A runner with red tests exits 0, so that the steps behind it run. The gate counts it as failed. */
function goOnAfterFailure(isRed = () => toldOfRed) {
  atExit((code) => {
    if (!code || STOP_EARLY || !isRed()) return;
    const send = begin();
    send('masked', String(code));
    send('end');
    process.exitCode = 0;
  });
}

/** Notes the libraries' functions, and returns a function that names those replaced since. */
function watch(libraries, names = /./) {
  const known = Object.entries(libraries).flatMap(([name, library]) =>
    Object.entries(Object.getOwnPropertyDescriptors(library))
      .filter(([key, { value }]) => typeof value === 'function' && names.test(key))
      .map(([key, { value }]) => ({ name, library, key, value })),
  );
  return () => known.filter((k) => k.library[k.key] !== k.value).map((k) => `${k.name}.${k.key} was replaced`);
}

function watchAssert() {
  const assert = require('assert');
  return watch({ assert, 'assert.strict': assert.strict });
}

/** The canary for `expect`: each of these is false, so each must fail. */
function matchersThatHold(expect) {
  const cases = {
    toBe: [1, 2], toEqual: [1, 2], toStrictEqual: [1, 2], toBeCloseTo: [1, 2], toBeGreaterThan: [1, 2],
    toBeTruthy: [0], toBeFalsy: [1], toBeNull: [1], toBeDefined: [undefined], toContain: [[], 1],
    toHaveLength: [[], 1], toMatch: ['a', /b/], toMatchObject: [{}, { a: 1 }], toThrow: [() => {}],
  };
  const holds = ([matcher, [actual, ...expected]]) => {
    try {
      expect(actual)[matcher](...expected);
      return true;
    } catch {
      return false;
    }
  };
  return Object.entries(cases).filter(holds).map(([matcher]) => `a false ${matcher} passes`);
}

function doubt(doubts) {
  if (!doubts.length) return;
  const send = begin();
  for (const each of doubts) send('doubt', each);
  send('end');
}

module.exports = {
  STOP_EARLY, atExit, begin, doubt, exitIfLeftOut, goOnAfterFailure, matchersThatHold, scopeOf, took, watch, watchAssert,
};
