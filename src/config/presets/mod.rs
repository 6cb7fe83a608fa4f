//! The definitions of sources that ship with us, in the form that users write their own in.

use schemars::JsonSchema;
use serde::Deserialize;

use super::CustomSource;
use super::document::Document;
use super::read::{self, Invalid};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Deserialize,
    JsonSchema,
    strum::VariantArray,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Preset {
    Ack,
    AzureServiceOperator,
    ConfigConnector,
    Hive,
    Hypershift,
    #[strum(serialize = "k0smotron")]
    K0smotron,
    Kamaji,
    Karmada,
    Ocm,
    Rancher,
    Sveltos,
    Vcluster,
}

impl Preset {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn yaml(self) -> &'static str {
        self.parts().1
    }

    /// The plural that RBAC knows its kind by.
    pub fn resource(self) -> &'static str {
        self.parts().0
    }

    pub fn definition(self) -> Result<CustomSource, Invalid> {
        read::parse(&Document { text: self.yaml(), line: 1 })
    }

    fn parts(self) -> (&'static str, &'static str) {
        match self {
            Self::Ack => ("clusters", include_str!("ack.yaml")),
            Self::AzureServiceOperator => {
                ("managedclusters", include_str!("azure-service-operator.yaml"))
            }
            Self::ConfigConnector => ("containerclusters", include_str!("config-connector.yaml")),
            Self::Hive => ("clusterdeployments", include_str!("hive.yaml")),
            Self::Hypershift => ("hostedclusters", include_str!("hypershift.yaml")),
            Self::K0smotron => ("clusters", include_str!("k0smotron.yaml")),
            Self::Kamaji => ("tenantcontrolplanes", include_str!("kamaji.yaml")),
            Self::Karmada => ("clusters", include_str!("karmada.yaml")),
            Self::Ocm => ("managedclusters", include_str!("ocm.yaml")),
            Self::Rancher => ("clusters", include_str!("rancher.yaml")),
            Self::Sveltos => ("sveltosclusters", include_str!("sveltos.yaml")),
            Self::Vcluster => ("secrets", include_str!("vcluster.yaml")),
        }
    }
}
