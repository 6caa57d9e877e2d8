require('./run-schedule.cjs')(require('tickrow')).then(console.log);
