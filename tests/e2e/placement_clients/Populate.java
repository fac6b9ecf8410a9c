import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.*;
import net.spy.memcached.*;

/** Stores each line of standard input as a key. Arguments: a locator, then HOST:PORT:WEIGHT. */
public class Populate {
  public static void main(String[] args) throws Exception {
    Map<InetSocketAddress, Integer> weights = new LinkedHashMap<>();
    for (String server : Arrays.copyOfRange(args, 1, args.length)) {
      String[] parts = server.split(":");
      weights.put(
          new InetSocketAddress(parts[0], Integer.parseInt(parts[1])), Integer.parseInt(parts[2]));
    }
    ConnectionFactory factory =
        switch (args[0]) {
          case "default" -> new DefaultConnectionFactory();
          case "ketama" -> new KetamaConnectionFactory();
          default -> new KetamaConnectionFactory(
              16384,
              16384,
              10000,
              DefaultHashAlgorithm.KETAMA_HASH,
              KetamaNodeKeyFormatter.Format.SPYMEMCACHED,
              weights);
        };
    MemcachedClient client = new MemcachedClient(factory, new ArrayList<>(weights.keySet()));
    try {
      // Until a node is connected, its keys would be sent to another.
      while (client.getAvailableServers().size() < weights.size()) Thread.sleep(10);
      for (String key : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
        if (!client.set(key, 0, "v").get()) throw new AssertionError(key);
      }
    } finally {
      client.shutdown();
    }
  }
}
