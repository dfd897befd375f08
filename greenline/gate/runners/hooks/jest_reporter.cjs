// Hands the results of a run of Jest that may bail to jest.cjs.
'use strict';

module.exports = class {
  onRunComplete(contexts, results) {
    require('./jest.cjs')({ ...results, wasInterrupted: false });
  }
};
