import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.mongodb.client.MongoClients;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.TimeZone;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.provider.hazelcast4.HazelcastLockProvider;
import net.javacrumbs.shedlock.provider.jdbctemplate.JdbcTemplateLockProvider;
import net.javacrumbs.shedlock.provider.mongo.MongoLockProvider;
import net.javacrumbs.shedlock.provider.redis.spring.RedisLockProvider;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** Drives ShedLock from standard input. A command is a line of tab-separated words, and its reply is one line. */
public class ShedLockService {
  private final Map<String, SimpleLock> held = new HashMap<>();
  private LockProvider provider;

  void main() throws Exception {
    for (String line; (line = IO.readln()) != null; ) IO.println(run(line.split("\t", -1)));
    System.exit(0);
  }

  private boolean run(String[] words) throws Exception {
    switch (words[0]) {
      case "mysql" -> {
        TimeZone.setDefault(TimeZone.getTimeZone(words[6]));
        provider = mysql(words[1], words[2], words[3], words[4], Boolean.parseBoolean(words[5]));
      }
      case "redis" -> provider = redis(URI.create(words[1]), words[2], words[3]);
      case "mongodb" -> provider = new MongoLockProvider(MongoClients.create(words[1]).getDatabase(words[2]));
      case "hazelcast" -> provider = hazelcast(words[1]);
      case "lock" -> {
        return keep(words[1], lock(words[1], Long.parseLong(words[2]), Long.parseLong(words[3])));
      }
      case "extend" -> {
        return keep(words[1], held.get(words[1]).extend(Duration.ofMinutes(10), Duration.ZERO));
      }
      case "unlock" -> held.remove(words[1]).unlock();
      case "visit" -> {
        return visit(words[1], Path.of(words[2]));
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return true;
  }

  private Optional<SimpleLock> lock(String name, long atMost, long atLeast) {
    return provider.lock(
        new LockConfiguration(Instant.now(), name, Duration.ofMillis(atMost), Duration.ofMillis(atLeast)));
  }

  private boolean keep(String name, Optional<SimpleLock> lock) {
    lock.ifPresent(taken -> held.put(name, taken));
    return lock.isPresent();
  }

  /** Under the lock, makes a folder and removes it. That throws if another holder has made it too. */
  private boolean visit(String name, Path folder) throws Exception {
    var lock = lock(name, 600_000, 0);
    if (lock.isEmpty()) return false;
    Files.createDirectory(folder);
    Thread.sleep(2);
    Files.delete(folder);
    lock.get().unlock();
    return true;
  }

  private static LockProvider mysql(String url, String user, String password, String zone, boolean usingDbTime) {
    var jdbc = new JdbcTemplate(new SingleConnectionDataSource(url, user, password, true));
    if (!zone.isEmpty()) jdbc.update("SET time_zone = ?", zone);
    var configuration = JdbcTemplateLockProvider.Configuration.builder().withJdbcTemplate(jdbc);
    return new JdbcTemplateLockProvider((usingDbTime ? configuration.usingDbTime() : configuration).build());
  }

  private static LockProvider redis(URI url, String prefix, String environment) {
    var factory = new JedisConnectionFactory(new RedisStandaloneConfiguration(url.getHost(), url.getPort()));
    factory.afterPropertiesSet();
    var builder = new RedisLockProvider.Builder(factory).safeUpdate(true);
    return (prefix.isEmpty() ? builder : builder.keyPrefix(prefix).environment(environment)).build();
  }

  private static LockProvider hazelcast(String address) {
    var config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
    config.getMetricsConfig().setEnabled(false);
    config.getNetworkConfig().addAddress(address).getAutoDetectionConfig().setEnabled(false);
    return new HazelcastLockProvider(HazelcastClient.newHazelcastClient(config));
  }
}
