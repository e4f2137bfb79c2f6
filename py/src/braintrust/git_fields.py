"""The official SDK's import path for what is recorded about a repository."""

from . import GitMetadataSettings as GitMetadataSettings, RepoInfo as RepoInfo
