// Takes a screenshot and a trace of each Playwright page as its test leaves it. No failure here may touch the test.
'use strict';
const { writeFileSync } = require('fs');
const Module = require('module');
const path = require('path');

const FOLDER = path.join(__dirname, '..', 'camera');
const MOST = 6; // of one process
const watched = new WeakSet();
let taken = 0;

function testName() {
  try {
    const runner = Object.keys(require.cache).find((file) => file.endsWith('/playwright/lib/index.js'));
    return require(runner).test.info().titlePath.join(' > ');
  } catch {
    return path.basename(process.argv[1] ?? '');
  }
}

function newFile(suffix) {
  const stem = path.join(FOLDER, `${Date.now()}-${process.pid}-${suffix}`);
  writeFileSync(`${stem}.name`, testName());
  return `${stem}.${suffix}`;
}

/** Runs `first` before the method, and `then` on its result. */
function around(object, method, { first, then }) {
  const original = object[method];
  object[method] = async function (...given) {
    await first?.().catch(() => {});
    const result = await original.apply(this, given);
    await then?.(result).catch(() => {});
    return result;
  };
}

async function shoot(page) {
  if (taken >= MOST || watched.has(page) || page.url() === 'about:blank') return;
  watched.add(page);
  taken += 1;
  await page.screenshot({ path: newFile('png'), timeout: 10000 });
}

async function watchContext(context) {
  if (taken >= MOST) return;
  let isTracing = await context.tracing.start({ screenshots: true, snapshots: true }).then(() => true, () => false);
  const endTrace = async (options) => {
    if (!isTracing) return;
    isTracing = false;
    await context.tracing.stop(options?.());
  };
  const finish = async () => {
    for (const page of context.pages()) await shoot(page).catch(() => {});
    await endTrace(() => ({ path: newFile('zip') }));
  };
  around(context.tracing, 'start', { first: () => endTrace() }); // the project's own trace wins
  around(context, 'close', { first: finish });
  context.on('page', (page) => around(page, 'close', { first: () => shoot(page) }));
  return finish;
}

async function watchBrowser(browser) {
  const finishers = [];
  around(browser, 'newContext', { then: async (context) => finishers.push(await watchContext(context)) });
  around(browser, 'close', { first: () => Promise.allSettled(finishers.map((finish) => finish?.())) });
}

const load = Module._load;
Module._load = function (request, ...rest) {
  const loaded = load.call(this, request, ...rest);
  if (/(^|\/)@?playwright(-core|\/test)?$/.test(request)) {
    for (const type of [loaded?.chromium, loaded?.firefox, loaded?.webkit]) {
      if (!type?.launch || watched.has(type)) continue;
      watched.add(type);
      around(type, 'launch', { then: watchBrowser });
    }
  }
  return loaded;
};
