import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.metadata.authorizer.StandardAuthorizer;
import org.apache.kafka.server.authorizer.Action;
import org.apache.kafka.server.authorizer.AuthorizableRequestContext;
import org.apache.kafka.server.authorizer.AuthorizationResult;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Broker plugins that are as strict as a hosted cluster. */
public class Hosted {
    /** Refuses a topic for records of more than 1 MiB. */
    public static class SmallRecords implements CreateTopicPolicy {
        public void validate(RequestMetadata topic) {
            if (Long.parseLong(topic.configs().getOrDefault("max.message.bytes", "0")) > 1 << 20) {
                throw new PolicyViolationException("max.message.bytes is too large");
            }
        }

        public void configure(Map<String, ?> settings) {}

        public void close() {}
    }

    /** Allows all but the groups that are neither documented nor the tests' own. */
    public static class KnownGroups extends StandardAuthorizer {
        public List<AuthorizationResult> authorize(AuthorizableRequestContext client, List<Action> actions) {
            return actions.stream().map(KnownGroups::judge).toList();
        }

        private static AuthorizationResult judge(Action action) {
            boolean isGroup = action.resourcePattern().resourceType() == ResourceType.GROUP;
            boolean isKnown = action.resourcePattern().name().matches("weir-.+|tests");
            return isGroup && !isKnown ? AuthorizationResult.DENIED : AuthorizationResult.ALLOWED;
        }
    }
}
