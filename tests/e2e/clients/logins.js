// Logs in by SASL and prints whether a value could be stored. Arguments: PORT USERNAME PASSWORD.
const memjs = require('memjs');

const [port, username, password] = process.argv.slice(2);
const options = { username, password, timeout: 10, conntimeout: 10, retries: 1 };
const cache = memjs.Client.create(`127.0.0.1:${port}`, { ...options, logger: { log() {} } });
cache
  .set('k', 'v', {})
  .then((stored) => (stored ? 'stored' : 'not stored'), () => 'refused')
  .then((outcome) => process.stdout.write(outcome, () => process.exit()));
