// Asks Cypress for JUnit XML, unless the command names a reporter of its own.
'use strict';
const { mkdtempSync, writeFileSync } = require('fs');

exports.start = () => {
  if (process.argv.some((word) => /^(-r|--reporter)/.test(word))) return;
  const folder = mkdtempSync(`${__dirname}/xml.cypress.`);
  writeFileSync(`${folder}/folder`, `${process.env.GREENLINE_ROOT}\n${process.cwd()}`);
  process.argv.push('--reporter', 'junit', '--reporter-options', `mochaFile=${folder}/[hash].xml,toConsole=true`);
};
