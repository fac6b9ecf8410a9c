// Runs common operations through memjs. Arguments: PORT KEY_PREFIX.
// It has no cas or multiget, and its prepend sends an append.
const { deepStrictEqual: assertEqual } = require('node:assert');
const memjs = require('memjs');

const [port, prefix] = process.argv.slice(2);
const cache = memjs.Client.create(`127.0.0.1:${port}`, { timeout: 10, conntimeout: 10 });
const makeKey = (name) => prefix + name;
const get = async (name) => (await cache.get(makeKey(name))).value?.toString();

async function main() {
  assertEqual(await get('missing'), undefined);
  assertEqual(await cache.set(makeKey('a'), 'one\r\nEND\r\n', { expires: 600 }), true);
  assertEqual(await cache.set(makeKey('b'), '', { expires: 600 }), true);
  assertEqual(await Promise.all(['a', 'missing', 'b'].map(get)), ['one\r\nEND\r\n', undefined, '']);

  assertEqual((await cache.increment(makeKey('counter'), 1, { initial: 10 })).value, 10);
  assertEqual((await cache.increment(makeKey('counter'), 5)).value, 15);
  assertEqual((await cache.decrement(makeKey('counter'), 3, {})).value, 12);

  assertEqual(await cache.add(makeKey('lock'), 'mine', { expires: 30 }), true);
  assertEqual(await cache.add(makeKey('lock'), 'yours', { expires: 30 }), false);
  assertEqual(await cache.delete(makeKey('lock')), true);
  assertEqual(await cache.add(makeKey('lock'), 'yours', { expires: 30 }), true);

  await cache.set(makeKey('list'), 'ab', {});
  await cache.append(makeKey('list'), 'c');
  assertEqual(await cache.add(makeKey('list'), '', { expires: 600 }), false);
  assertEqual(await cache.touch(makeKey('list'), 600), true);
  assertEqual(await get('list'), 'abc');
  cache.close();
  console.log('ok');
}

main();
