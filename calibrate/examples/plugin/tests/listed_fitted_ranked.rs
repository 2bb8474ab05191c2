use std::process::Command;

fn output(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_calibrate-with-plugin")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_model_is_listed_fitted_and_ranked() {
    assert!(output(&["models"]).contains("bytes-read"));
    for run in ["cluster", "spark-local"] {
        let ranking = output(&[
            "compare",
            &format!("{}/../../../results/reference/{run}", env!("CARGO_MANIFEST_DIR")),
            "--format",
            "markdown",
        ]);
        let cells: Vec<&str> = ranking
            .lines()
            .find(|line| line.starts_with("| bytes-read |"))
            .unwrap()
            .split('|')
            .map(str::trim)
            .collect();
        let (calibrated, stock) = (cells[3].parse::<f64>().unwrap(), cells[9].parse::<f64>().unwrap());
        assert!(calibrated < stock && ranking.contains("than bytes-read"), "{ranking}");
    }
}
