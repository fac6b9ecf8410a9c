// Runs common operations through spymemcached. Arguments: text|binary PORT KEY_PREFIX.
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import net.spy.memcached.CASResponse;
import net.spy.memcached.CASValue;
import net.spy.memcached.ConnectionFactoryBuilder;
import net.spy.memcached.ConnectionFactoryBuilder.Protocol;
import net.spy.memcached.MemcachedClient;

public class SpyClient {
  static void assertEqual(Object actual, Object expected) {
    if (!Objects.equals(actual, expected)) {
      throw new AssertionError("expected " + expected + ", got " + actual);
    }
  }

  static void runOperations(MemcachedClient cache, String prefix) throws Exception {
    String a = prefix + "a", b = prefix + "b", missing = prefix + "missing";
    assertEqual(cache.get(missing), null);
    cache.set(a, 600, "one\r\nEND\r\n");
    cache.set(b, 600, "");
    assertEqual(cache.get(b), "");
    assertEqual(cache.getBulk(a, missing, b), Map.of(a, "one\r\nEND\r\n", b, ""));

    String total = prefix + "total";
    cache.set(total, 0, 0);
    for (int i = 0; i < 20; i++) {
      CASValue<Object> item = cache.gets(total);
      assertEqual(cache.cas(total, item.getCas(), (Integer) item.getValue() + 1), CASResponse.OK);
      assertEqual(cache.cas(total, item.getCas(), -1), CASResponse.EXISTS);
    }
    assertEqual(cache.get(total), 20);

    String counter = prefix + "counter";
    assertEqual(cache.incr(counter, 1, 10), 10L);
    assertEqual(cache.incr(counter, 5), 15L);
    assertEqual(cache.decr(counter, 3), 12L);

    String lock = prefix + "lock";
    assertEqual(cache.add(lock, 30, "mine").get(), true);
    assertEqual(cache.add(lock, 30, "yours").get(), false);
    assertEqual(cache.delete(lock).get(), true);
    assertEqual(cache.add(lock, 30, "yours").get(), true);

    String list = prefix + "list";
    cache.set(list, 0, "b");
    cache.append(list, "c");
    cache.prepend(list, "a");
    assertEqual(cache.add(list, 600, "").get(), false);
    assertEqual(cache.touch(list, 600).get(), true);
    assertEqual(cache.get(list), "abc");
    assertEqual(cache.getVersions().size(), 1);
  }

  public static void main(String[] args) throws Exception {
    ConnectionFactoryBuilder options = new ConnectionFactoryBuilder()
        .setProtocol(Protocol.valueOf(args[0].toUpperCase()))
        .setOpTimeout(10000)
        .setDaemon(true);
    InetSocketAddress server = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1]));
    MemcachedClient cache = new MemcachedClient(options.build(), List.of(server));
    runOperations(cache, args[2]);
    cache.shutdown();
    System.out.println("ok");
  }
}
