import java.io.File;
import java.util.List;

import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;

/** Usage: ProbeJob DIRECTORY COMMAND. Runs COMMAND in two tasks, which wait for each other in DIRECTORY. */
public final class ProbeJob {
  public static void main(String[] args) {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("probe"))) {
      spark.parallelize(List.of(0, 1), 2).map(task -> {
        new File(args[0], task.toString()).createNewFile();
        while (new File(args[0]).list().length < 2) {
          Thread.sleep(100);
        }
        byte[] output = new ProcessBuilder("sh", "-c", args[1]).start().getInputStream().readAllBytes();
        String[] addresses = TaskContext.get().resourcesJMap().get("gpu").addresses();
        return "task\naddresses: " + String.join(",", addresses) + "\n" + new String(output);
      }).collect().forEach(System.out::print);
    }
  }
}
