//! The repo-server renders every kind of source.

use super::harness::*;

#[test]
fn every_source_type_renders() {
    for version in VERSIONS {
        let argo = Argo::new(version).started();
        let _sidecar = argo.sidecar("");
        let origin = Origin::new(&argo.scratch, "app");
        let chart = Charts::serve(&argo.scratch).publish(&argo.scratch, "web");
        assert!(argo.render(&chart).unwrap().contains("chart-web"));
        let with_values = Source {
            values_from: Some(origin.url.clone()),
            ..chart
        };
        let paths = ["plain", "overlay", "chart"].map(|path| origin.source(path));
        for source in paths.iter().chain([&with_values]) {
            assert!(argo.render(source).unwrap().contains(&origin.mark()));
        }
        argo.details(&paths[2]).unwrap();
        argo.in_clone(&origin, "echo broken >.git/index");
        let error = argo.render(&paths[0]).unwrap_err();
        assert!(error.contains("index"), "{error}");
    }
}
