// Reports what one entry point exports, and which packages it loads.
const name = process.argv[2];
const required = require(name);
const packages = Object.keys(require.cache).map((file) => /.*node_modules\/([^/]+)/.exec(file)?.[1]);

import(name).then((imported) => {
  const names = Object.keys(required);
  const differing = names.filter((key) => imported[key] !== required[key]);
  console.log(JSON.stringify({ names, differing, packages: [...new Set(packages)] }));
});
