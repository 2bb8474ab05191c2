import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;

import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.TaskType;
import org.apache.spark.SparkConf;
import org.apache.spark.util.Utils;

/** For each folder, prints what Hadoop and Spark themselves make of the files in it. */
public class Oracle {
    public static void main(String[] folders) throws Exception {
        // As in any client of HDFS; it registers the old names of its settings.
        org.apache.hadoop.hdfs.HdfsConfiguration.init();
        for (String folder : folders) {
            // A job client finds the site files on its class path.
            URL[] path = {new File(folder).toURI().toURL()};
            Thread.currentThread().setContextClassLoader(new URLClassLoader(path, Oracle.class.getClassLoader()));
            JobConf hadoop = new JobConf();
            SparkConf spark = new SparkConf(false);
            Utils.getPropertiesFromFile(folder + "/spark.conf").foreach(entry -> spark.set(entry._1(), entry._2()));
            System.out.printf("%b %d %d %d %d %d %d %d%n",
                hadoop.get("mapreduce.framework.name", "local").equals("local"),
                hadoop.getLongBytes("dfs.blocksize", 134217728),
                hadoop.getInt("dfs.replication", 3),
                (long) hadoop.getMemoryRequired(TaskType.MAP) << 20,
                (long) JobConf.parseMaximumHeapSizeMB(hadoop.getTaskJavaOpts(TaskType.MAP)) << 20,
                spark.getInt("spark.executor.instances", 2),
                spark.getInt("spark.executor.cores", 1),
                spark.getSizeAsBytes("spark.executor.memory", "1g"));
        }
    }
}
