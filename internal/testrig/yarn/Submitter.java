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
import org.apache.hadoop.yarn.api.records.ContainerRetryContext;
import org.apache.hadoop.yarn.api.records.ContainerRetryPolicy;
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
  public static final class Request {
    public String verb, user, application, command;
    public Map<String, String> env = Map.of();
    public Map<String, Long> resources = Map.of();
    public List<String> files = List.of();
    public int relaunches;
  }

  public static final class Response {
    public String error, application, state, diagnostics;
    public Map<String, Long> resources = new HashMap<>();
  }

  public static void main(String[] args) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    ObjectMapper json = new ObjectMapper();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Request request = json.readValue(line, Request.class);
      Response response = new Response();
      try {
        UserGroupInformation.createRemoteUser(request.user).doAs((PrivilegedExceptionAction<Void>) () -> {
          ApplicationClientProtocol manager = ClientRMProxy.createRMProxy(conf, ApplicationClientProtocol.class);
          try {
            handle(manager, request, response);
          } finally {
            RPC.stopProxy(manager);
          }
          return null;
        });
      } catch (Exception e) {
        response.error = String.valueOf(e.getCause() == null ? e : e.getCause());
      }
      System.out.write(json.writeValueAsBytes(response));
      System.out.println();
    }
  }

  private static void handle(ApplicationClientProtocol manager, Request request, Response response) throws Exception {
    switch (request.verb) {
      case "submit" -> response.application = submit(manager, request).toString();
      case "kill" -> manager.forceKillApplication(
          KillApplicationRequest.newInstance(ApplicationId.fromString(request.application)));
      case "report" -> {
        ApplicationReport report = manager.getApplicationReport(
            GetApplicationReportRequest.newInstance(ApplicationId.fromString(request.application)))
            .getApplicationReport();
        response.state = report.getYarnApplicationState().name();
        response.diagnostics = report.getDiagnostics();
      }
      case "node" -> {
        for (NodeReport node : manager.getClusterNodes(GetClusterNodesRequest.newInstance()).getNodeReports()) {
          response.state = node.getNodeState().name();
          response.diagnostics = node.getHealthReport();
          for (ResourceInformation resource : node.getCapability().getResources()) {
            response.resources.put(resource.getName(), resource.getValue());
          }
        }
      }
      default -> throw new IllegalArgumentException("unknown verb " + request.verb);
    }
  }

  private static ApplicationId submit(ApplicationClientProtocol manager, Request request) throws Exception {
    Resource size = Resource.newInstance(128, 1);
    request.resources.forEach(size::setResourceValue);
    Map<String, LocalResource> files = new HashMap<>();
    for (String name : request.files) {
      File file = new File(name);
      // The NodeManager reads an FPGA's image itself, and can read only a public file.
      LocalResourceVisibility visibility =
          name.endsWith(".aocx") ? LocalResourceVisibility.PUBLIC : LocalResourceVisibility.APPLICATION;
      files.put(file.getName(), LocalResource.newInstance(URL.fromPath(new Path(file.toURI())),
          LocalResourceType.FILE, visibility, file.length(), file.lastModified()));
    }
    ContainerLaunchContext launch =
        ContainerLaunchContext.newInstance(files, request.env, List.of(request.command), null, null, null);
    if (request.relaunches > 0) {
      launch.setContainerRetryContext(
          ContainerRetryContext.newInstance(ContainerRetryPolicy.RETRY_ON_ALL_ERRORS, null, request.relaunches, 0));
    }
    ApplicationId id = manager.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    manager.submitApplication(SubmitApplicationRequest.newInstance(ApplicationSubmissionContext.newInstance(
        id, "job", "default", Priority.newInstance(0), launch, false, true, 1, size)));
    return id;
  }
}
