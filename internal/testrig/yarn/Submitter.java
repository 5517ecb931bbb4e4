import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetClusterNodesRequest;
import org.apache.hadoop.yarn.api.protocolrecords.GetNewApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.KillApplicationRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.NodeReport;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceInformation;
import org.apache.hadoop.yarn.api.records.URL;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * A YARN client that answers one JSON line with another.
 *
 * A job is an application whose only container is its master, and that master
 * is a shell command. So a job starts no JVM, where the distributed shell starts three.
 */
public final class Submitter {
  public static final class Question {
    public String verb, user, application, command;
    public Map<String, String> env = Map.of();
    public Map<String, Long> resources = Map.of();
    public List<String> files = List.of();
  }

  public static final class Answer {
    public String error, application, state, diagnostics;
    public Map<String, Long> resources = new HashMap<>();
  }

  public static void main(String[] args) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    ObjectMapper json = new ObjectMapper();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Question question = json.readValue(line, Question.class);
      Answer answer = new Answer();
      try {
        UserGroupInformation.createRemoteUser(question.user).doAs((PrivilegedExceptionAction<Void>) () -> {
          ApplicationClientProtocol manager = ClientRMProxy.createRMProxy(conf, ApplicationClientProtocol.class);
          try {
            answer(manager, question, answer);
          } finally {
            RPC.stopProxy(manager);
          }
          return null;
        });
      } catch (Exception e) {
        answer.error = String.valueOf(e.getCause() == null ? e : e.getCause());
      }
      System.out.write(json.writeValueAsBytes(answer));
      System.out.println();
    }
  }

  private static void answer(ApplicationClientProtocol manager, Question question, Answer answer) throws Exception {
    switch (question.verb) {
      case "submit" -> answer.application = submit(manager, question).toString();
      case "kill" -> manager.forceKillApplication(
          KillApplicationRequest.newInstance(ApplicationId.fromString(question.application)));
      case "report" -> {
        ApplicationReport report = manager.getApplicationReport(
            GetApplicationReportRequest.newInstance(ApplicationId.fromString(question.application)))
            .getApplicationReport();
        answer.state = report.getYarnApplicationState().name();
        answer.diagnostics = report.getDiagnostics();
      }
      case "node" -> {
        for (NodeReport node : manager.getClusterNodes(GetClusterNodesRequest.newInstance()).getNodeReports()) {
          answer.state = node.getNodeState().name();
          answer.diagnostics = node.getHealthReport();
          for (ResourceInformation resource : node.getCapability().getResources()) {
            answer.resources.put(resource.getName(), resource.getValue());
          }
        }
      }
      default -> throw new IllegalArgumentException("unknown verb " + question.verb);
    }
  }

  private static ApplicationId submit(ApplicationClientProtocol manager, Question question) throws Exception {
    Resource size = Resource.newInstance(128, 1);
    question.resources.forEach(size::setResourceValue);
    Map<String, LocalResource> files = new HashMap<>();
    for (String name : question.files) {
      File file = new File(name);
      // The NodeManager reads an FPGA's image itself, and can read only a public file.
      LocalResourceVisibility visibility = name.endsWith(".aocx") ? LocalResourceVisibility.PUBLIC : LocalResourceVisibility.APPLICATION;
      files.put(file.getName(), LocalResource.newInstance(URL.fromPath(new Path(file.toURI())),
          LocalResourceType.FILE, visibility, file.length(), file.lastModified()));
    }
    ContainerLaunchContext launch =
        ContainerLaunchContext.newInstance(files, question.env, List.of(question.command), null, null, null);
    ApplicationId id = manager.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    manager.submitApplication(SubmitApplicationRequest.newInstance(ApplicationSubmissionContext.newInstance(
        id, "job", "default", Priority.newInstance(0), launch, false, true, 1, size)));
    return id;
  }
}
