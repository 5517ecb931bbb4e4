import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.TreeSet;
import org.apache.hadoop.conf.Configuration;

/** Prints what Hadoop reads from first.xml and second.xml in each directory given. */
public class ReadConfiguration {
  public static void main(String[] directories) throws Exception {
    for (String directory : directories) {
      StringBuilder values = new StringBuilder();
      try {
        Configuration conf = new Configuration(false);
        conf.setClassLoader(new URLClassLoader(new URL[] {new File(directory).toURI().toURL()}, null));
        conf.addResource("first.xml");
        conf.addResource("second.xml");
        TreeSet<String> names = new TreeSet<>();
        conf.forEach(entry -> names.add(entry.getKey()));
        for (String name : names) {
          values.append(name + "=\"" + conf.get(name) + "\"\n");
        }
      } catch (RuntimeException | StackOverflowError refusal) {
        values = new StringBuilder("refused\n");
      }
      System.out.print("-- " + directory + " --\n" + values);
    }
  }
}
