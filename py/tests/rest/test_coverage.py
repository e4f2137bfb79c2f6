"""Every operation of the spec is generated with a reviewed retry mode, or left out on purpose."""

import json

from braintrust.api import RetryMode
from reference import REPO
from rest_surface import OPERATIONS, RESOURCES, declared, snake

LEFT_OUT_TAGS = {"CORS", "Other", "Proxy"}
HANDWRITTEN = {"evalLaunch", "postFunctionIdInvoke"}

# The review, kept apart from openapi/config.json: letting a write be retried takes the same decision in both places.
POST_READS = {"postDatasetIdFetch", "postExperimentIdFetch", "postProjectLogsIdFetch"}
REPEATABLE = """
    aclBatchUpdate postAcl postAgent postAiSecret postDataset postDatasetSnapshot postEnvVar postGroup postMcpServer
    postProject postProjectAutomation postProjectScore postProjectTag postRole postSpanIframe postView
"""
SENT_ONCE = """
    createEnvironment postExperiment postFunction postPrompt postServiceToken

    postCrossObjectInsert postDatasetIdInsert postExperimentIdInsert postProjectLogsIdInsert
    postDatasetIdFeedback postExperimentIdFeedback postProjectLogsIdFeedback

    putAgent putAiSecret putDatasetSnapshot putEnvVar putFunction putGroup putMcpServer putProjectAutomation
    putProjectScore putProjectTag putPrompt putRole putServiceToken putSpanIframe putView

    patchAgentId patchAiSecretId patchDatasetId patchDatasetSnapshotId patchEnvVarId patchExperimentId patchFunctionId
    patchGroupId patchMcpServerId patchOrganizationId patchOrganizationMembers patchProjectAutomationId patchProjectId
    patchProjectScoreId patchProjectTagId patchPromptId patchRoleId patchSpanIframeId patchViewId updateEnvironment

    deleteAcl deleteAclId deleteAgentId deleteAiSecret deleteAiSecretId deleteApiKeyId deleteDatasetId
    deleteDatasetSnapshotId deleteEnvVarId deleteEnvironment deleteExperimentId deleteFunctionId deleteGroupId
    deleteMcpServerId deleteProjectAutomationId deleteProjectId deleteProjectScoreId deleteProjectTagId deletePromptId
    deleteRoleId deleteServiceToken deleteServiceTokenId deleteSpanIframeId deleteViewId
"""


def test_every_operation_is_generated_or_left_out_on_purpose():
    wanted = [one for one in declared().values() if one.tag not in LEFT_OUT_TAGS and one.id not in HANDWRITTEN]
    assert set(OPERATIONS) == {operation.id for operation in wanted}
    assert set(RESOURCES) == {snake(operation.tag) for operation in wanted}


def test_every_retry_mode_is_the_reviewed_one():
    reviewed = {
        **{name: RetryMode.SAFE_READ for name, one in OPERATIONS.items() if one.method == "GET"},
        **dict.fromkeys(POST_READS, RetryMode.SAFE_READ),
        **dict.fromkeys(REPEATABLE.split(), RetryMode.IDEMPOTENT_WRITE),
        **dict.fromkeys(SENT_ONCE.split(), RetryMode.NONE),
    }
    assert {name: operation.retry_mode for name, operation in OPERATIONS.items()} == reviewed


def test_fetches_and_summaries_get_the_slow_policy():
    run_a_query = {name for name, one in OPERATIONS.items() if one.path.endswith(("/fetch", "/summarize"))}
    assert {name for name, operation in OPERATIONS.items() if operation.slow} == run_a_query


def test_every_decision_is_explained():
    config = json.loads((REPO / "openapi/config.json").read_bytes())
    readme = (REPO / "openapi/README.md").read_text(encoding="utf-8")
    decided = [*config["safe_reads"], *config["idempotent_writes"], *config["specialized_operations"], *LEFT_OUT_TAGS]
    assert [name for name in decided if f"`{name}`" not in readme] == []
