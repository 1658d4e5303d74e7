//! `import` over an earlier model.

use serde_json::{Value, json};

use crate::TestDirectory;

const IMPORT: &str = "import scan.nessus --reach reach.csv -o model.json";

impl TestDirectory {
    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn replace_in(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "{name} lacks {old}");
        self.write(name, &self.read(name).replace(old, new));
    }

    fn read_model(&self) -> Value {
        serde_json::from_str(&self.read("model.json")).unwrap()
    }

    fn edit_model(&self, edit: impl FnOnce(&mut Value)) {
        let mut model = self.read_model();
        edit(&mut model);
        self.write("model.json", &model.to_string());
    }
}

fn create_imported_model() -> TestDirectory {
    let directory = TestDirectory::copy_of("examples/office");
    directory.run_text(IMPORT);
    directory
}

fn find_entry<'a>(model: &'a mut Value, section: &str, id: &str) -> Option<&'a mut Value> {
    model[section].as_array_mut().unwrap().iter_mut().find(|item| item["id"] == id)
}

fn remove_entries(model: &mut Value, section: &str, is_removed: impl Fn(&Value) -> bool) {
    model[section].as_array_mut().unwrap().retain(|item| !is_removed(item));
}

#[test]
fn keeps_edits_across_imports() {
    const LOG4J: &str = "Log4j code execution on 8080/tcp from web";
    let directory = create_imported_model();
    directory.edit_model(|model| {
        find_entry(model, "nodes", "files").unwrap()["value"] = json!(50);
        find_entry(model, "edges", LOG4J).unwrap()["per_day"] = json!(2);
        remove_entries(model, "nodes", |node| node["id"] == "db");
        remove_entries(model, "edges", |edge| edge["to"] == "db");
        model["nodes"].as_array_mut().unwrap().push(json!({"id": "plc"}));
        model["edges"].as_array_mut().unwrap().push(json!({"from": "pc4", "to": "plc", "p": 0.5}));
        model["sensors"] = json!([{"id": "edr", "false_alarm": 0.01, "miss": 0.5, "watches": ["pc1"]}]);
        model["ignore"] = json!([{"source": "10.0.9.9"}]);
    });
    // Log4j gets a lower probability, and pc4 is replaced by a host with the same address.
    directory.replace_in("scan.nessus", "AC:L/PR:N/UI:N/S:C", "AC:H/PR:N/UI:N/S:C");
    directory.replace_in("scan.nessus", "pc4.office", "pc5.office");
    directory.write("reach.csv", &(directory.read("reach.csv") + "pc1,db,5432,\n"));

    assert_eq!(directory.run_json(IMPORT)["edits"].as_array().unwrap().len(), 8);
    let mut model = directory.read_model();
    assert_eq!(find_entry(&mut model, "nodes", "files").unwrap()["value"], 50);
    let edge = find_entry(&mut model, "edges", LOG4J).unwrap();
    assert_eq!((&edge["p"], &edge["per_day"]), (&json!(0.51), &json!(2)));
    assert!(find_entry(&mut model, "nodes", "db").is_none());
    assert_eq!(find_entry(&mut model, "nodes", "pc4").unwrap()["addresses"], json!(["pc4", "pc4.office.example"]));
    assert_eq!(find_entry(&mut model, "nodes", "pc5").unwrap()["addresses"][0], "10.0.3.24");
    assert_eq!(model["groups"]["hosts in 10.0.3.0/24"], json!(["pc1", "pc2", "pc3", "pc5"]));
    assert_eq!((&model["sensors"][0]["id"], &model["ignore"][0]["source"]), (&json!("edr"), &json!("10.0.9.9")));

    directory.run_text(IMPORT);
    assert_eq!(directory.read_model(), model);
}

#[test]
fn keeps_edits_when_host_id_changes() {
    let directory = create_imported_model();
    directory.replace_in("model.json", r#"{"id": "db","#, r#"{"id": "ledger","#);
    directory.replace_in("model.json", r#""to": "db""#, r#""to": "ledger""#);
    directory.edit_model(|model| {
        find_entry(model, "nodes", "pc1").unwrap()["value"] = json!(3);
        model["nodes"].as_array_mut().unwrap().push(json!({"id": "printer", "addresses": ["10.0.3.99"]}));
    });
    directory.replace_in("scan.nessus", "pc2.office", "pc1.branch");
    directory.replace_in("scan.nessus", "</Report>", r#"<ReportHost name="10.0.3.99"/></Report>"#);
    directory.run_text(IMPORT);
    let mut model = directory.read_model();
    assert_eq!(model["nodes"].as_array().unwrap().len(), 10);
    assert_eq!(find_entry(&mut model, "nodes", "pc1.office.example").unwrap()["value"], 3);
    assert_eq!(find_entry(&mut model, "edges", "password or unknown flaw from app").unwrap()["to"], "ledger");
    assert_eq!(model["groups"]["hosts in 10.0.3.0/24"][4], "printer");
}

#[test]
fn backs_up_model_that_cannot_be_merged() {
    let import = "import scan.nessus -o edited.yaml";
    let (directory, original) = (TestDirectory::copy_of("examples/office"), "nodes: [{id: mine}]\n");
    directory.write("edited.yaml", original);
    assert!(directory.run_error(import).contains("--replace"));
    assert_eq!(directory.read("edited.yaml"), original);
    assert!(directory.run_text(&format!("{import} --replace")).contains("edited.yaml.bak"));

    assert!(!directory.run_text(&format!("{import} --step 1h")).contains(".bak"));
    let commented = directory.read("edited.yaml") + "# Ask about the printer.\n";
    directory.write("edited.yaml", &commented);
    assert!(directory.run_text(import).contains("edited.yaml.bak2"));
    assert_eq!(
        (directory.read("edited.yaml.bak"), directory.read("edited.yaml.bak2")),
        (original.to_owned(), commented)
    );

    directory.write("edited.yaml", "nodes: [{id: half");
    assert!(directory.run_error(import).contains("edited.yaml:"));
}
