//! The resource types, with their properties and attributes.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    #[strum(serialize = "OS::Nova::Server")]
    Server,
    #[strum(serialize = "AWS::AutoScaling::LaunchConfiguration")]
    LaunchConfiguration,
    #[strum(serialize = "OS::Heat::AccessPolicy")]
    AccessPolicy,
    #[strum(serialize = "AWS::IAM::User")]
    User,
    #[strum(serialize = "AWS::IAM::AccessKey")]
    AccessKey,
    #[strum(serialize = "AWS::CloudFormation::WaitConditionHandle")]
    Handle,
    #[strum(serialize = "OS::Heat::UpdateWaitConditionHandle")]
    UpdateHandle,
    #[strum(serialize = "AWS::CloudFormation::WaitCondition")]
    WaitCondition,
}

impl Kind {
    pub(crate) fn required(self) -> &'static [&'static str] {
        match self {
            Self::Server => &["image", "flavor"],
            Self::LaunchConfiguration => &["ImageId", "InstanceType"],
            Self::AccessPolicy => &["AllowedResources"],
            Self::AccessKey => &["UserName"],
            Self::WaitCondition => &["Handle", "Timeout"],
            Self::User | Self::Handle | Self::UpdateHandle => &[],
        }
    }

    pub(crate) fn optional(self) -> &'static [&'static str] {
        match self {
            Self::Server => &[
                "config_drive",
                "image_update_policy",
                "key_name",
                "metadata",
                "name",
                "networks",
                "user_data",
                "user_data_format",
            ],
            Self::LaunchConfiguration => &["KeyName", "UserData"],
            Self::User => &["Policies"],
            Self::WaitCondition => &["Count"],
            Self::AccessPolicy | Self::AccessKey | Self::Handle | Self::UpdateHandle => &[],
        }
    }

    pub(crate) fn attributes(self) -> &'static [&'static str] {
        match self {
            Self::Server => &["addresses", "first_address", "name", "networks"],
            Self::AccessKey => &["SecretAccessKey", "UserName"],
            Self::WaitCondition => &["Data"],
            _ => &[],
        }
    }

    pub(crate) fn is_handle(self) -> bool {
        matches!(self, Self::Handle | Self::UpdateHandle)
    }
}
