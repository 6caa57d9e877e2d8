import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

// Imports run down this list and never up. A folder of src/ that is not named here is a feature.
const ENTRY_POINTS = ['cli', 'http', 'testing', 'adapters'];
const WIRING = ['index.ts', 'scheduler.ts'];
const FOUNDATIONS = ['store', 'runtime', 'model'];
const FEATURES = readdirSync(new URL('src', import.meta.url)).filter(
  (name) => ![...ENTRY_POINTS, ...WIRING, ...FOUNDATIONS, 'dashboard'].includes(name),
);
const LAYERS = [['dashboard'], ENTRY_POINTS, WIRING, FEATURES, ...FOUNDATIONS.map((name) => [name])];

// These import nothing, so a browser can run them.
const SHARED_WITH_DASHBOARD = ['counts', 'json-text', 'status', 'text'];

// Each is imported only by its own folder of src/adapters.
const OPTIONAL_PEERS = {
  express: 'express',
  nestjs: '@nestjs/[^/]+',
  otel: '@opentelemetry/[^/]+',
  redis: '(io)?redis',
  mongodb: 'mongodb',
  hazelcast: 'hazelcast-client',
};

const foreignPeers = (home) =>
  Object.entries(OPTIONAL_PEERS)
    .filter(([adapter]) => adapter !== home)
    .map(([adapter, name]) => ({
      regex: `^${name}(/|$)`,
      message: `This is an optional peer: only src/adapters/${adapter} may import it.`,
    }));

// A rule for each depth, since `../jobs` is a feature from src/worker but a neighbour from src/store/claims.
const rulesByDepth = (name, above) =>
  (name.endsWith('.ts') ? [0] : [1, 2, 3]).map((depth) => importRules(name, above, depth));

function importRules(name, above, depth, adapter) {
  const isFile = depth === 0;
  const patterns = foreignPeers(adapter);
  const parent = isFile ? '\\./' : `(\\.\\./){${depth}}`;
  if (above.length > 0) {
    const message = `Imports run one way, and src/${name} lies below this. See CONTRIBUTING.md.`;
    patterns.push({ regex: `^${parent}(${above.join('|')})(/|$)`, message });
  } else {
    patterns.push({
      regex: `^${parent}(?!model/(${SHARED_WITH_DASHBOARD.join('|')})\\.ts$)(${LAYERS.flat().join('|')})(/|$)`,
      allowTypeImports: true,
      message: 'The dashboard talks only to REST.',
    });
  }
  return {
    files: [isFile ? `src/${name}` : `src/${name}/${adapter ? `${adapter}/` : '*/'.repeat(depth - 1)}*.{ts,tsx}`],
    rules: { 'no-restricted-imports': ['error', { patterns }] },
  };
}

const SHIPPED_AS_COMMONJS = [
  { selector: 'MetaProperty[meta.name="import"]', message: 'The package ships as CommonJS, which has no import.meta.' },
  { selector: 'AwaitExpression:not(:function *)', message: 'The package ships as CommonJS: no top-level await.' },
  { selector: 'ExportDefaultDeclaration', message: 'A default export changes shape in CommonJS. Name it.' },
];

const A_GOOD_GUEST = [
  {
    selector:
      'MemberExpression[object.name="process"][property.name=/^(exit|exitCode|abort|on|once|addListener|prepend.*)$/]',
    message: 'The process belongs to the host: only src/cli may end it or listen to it.',
  },
  { selector: 'ImportDeclaration[source.value=/^(node:)?process$/]', message: 'Use the global process.' },
];

export default defineConfig(
  globalIgnores(['**/dist', '**/.cache', '**/*.generated.ts']),
  js.configs.recommended,
  ts.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      'prefer-const': ['error', { destructuring: 'all' }],
    },
  },
  {
    files: ['src/**/*.{ts,tsx}', 'migrations/**/*.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      'no-console': 'error',
      'no-duplicate-imports': 'error',
      'no-sequences': ['error', { allowInParentheses: false }],
      curly: ['error', 'multi-line'],
      'no-restricted-syntax': ['error', ...SHIPPED_AS_COMMONJS, ...A_GOOD_GUEST],
      '@typescript-eslint/consistent-type-imports': ['error', { disallowTypeAnnotations: false }],
      // An async function without await is how a thrown error becomes a rejection.
      '@typescript-eslint/require-await': 'off',
    },
  },
  LAYERS.flatMap((layer, depth) => layer.flatMap((name) => rulesByDepth(name, LAYERS.slice(0, depth).flat()))),
  Object.keys(OPTIONAL_PEERS).map((adapter) => importRules('adapters', ['dashboard'], 2, adapter)),
  // The first owns its process, and the build replaces the second.
  { files: ['src/adapters/isolated/{child,program}.ts'], rules: { 'no-restricted-syntax': 'off' } },
  // Its whole purpose is to end the process, and a host asks for that by importing it.
  { files: ['src/adapters/dev/**'], rules: { 'no-restricted-syntax': ['error', ...SHIPPED_AS_COMMONJS] } },
  { files: ['src/cli/**'], rules: { 'no-console': 'off', 'no-restricted-syntax': ['error', ...SHIPPED_AS_COMMONJS] } },
  {
    files: ['src/dashboard/**'],
    languageOptions: { globals: globals.browser },
    rules: { 'no-restricted-syntax': 'off' },
  },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.mocha },
    rules: {
      '@typescript-eslint/no-explicit-any': 'off',
      '@typescript-eslint/no-unused-expressions': 'off', // chai's `.to.be.true`
      'no-restricted-syntax': [
        'error',
        { selector: 'MemberExpression[object.name=/^(it|describe)$/][property.name="only"]', message: 'Remove .only.' },
        {
          selector: 'ExpressionStatement > CallExpression[callee.object.name="fc"][callee.property.name="assert"]',
          message: 'Await it, or the test passes before the property has been checked.',
        },
      ],
    },
  },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }] } },
);
