export function load(name: 'tickrow'): typeof import('../../src/index.ts');
export function load<Module>(name: string): Module;
