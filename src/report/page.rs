//! One HTML file that holds its own pictures. All text goes through `escaped`.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use halite_base::version::HALITE_VERSION;
use halite_base::{Context, Result};
use halite_output::Signature;
use halite_output::report_files::{
    self, DRAWING, MAKER, PAGE, PAGE_NAME, PICTURE, PICTURES_NAME, drawing_path, picture_path,
};

const HEAD: &str = r#"<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222226; background: white; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
img { display: block; max-width: 100%; margin: 1rem auto }
figure { display: inline-block; vertical-align: top; box-sizing: border-box; width: 49%; min-width: 18rem; margin: 1rem 0; padding-right: 1rem; break-inside: avoid }
figure img { width: 100%; margin: 0 }
figcaption { color: #444; font-size: .9rem }
@media print { body { font-size: 10pt; margin: 0 } table { font-size: 7pt } figure { min-width: 0 } h2 { break-after: avoid } }
pre, .table { overflow-x: auto }
pre { background: #f5f5f7; padding: 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .15rem .9rem .15rem 0; text-align: left; vertical-align: top; border-bottom: 1px solid #eee }
.warning { background: #fff4dc; border-left: 4px solid #e69f00; padding: .4rem .8rem }
footer { margin-top: 3rem; color: #666 }
</style>
"#;

pub(super) fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub struct Page {
    folder: PathBuf,
    html: String,
    /// They wait here, so that a report that is refused changes nothing.
    pictures: Vec<(Signature, PathBuf, Vec<u8>)>,
    figures: usize,
}

impl Page {
    pub fn create(folder: &Path, title: &str) -> Result<Self> {
        report_files::claim(folder, &[])?;
        std::fs::create_dir_all(folder.join(PICTURES_NAME)).or_refuse(format_args!(
            "cannot write in {}; choose another folder with --out",
            folder.display()
        ))?;
        let html = format!(
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"generator\" content=\"{MAKER}\">{HEAD}<title>{0}</title></head><body>\n<h1>{0}</h1>\n",
            escaped(title)
        );
        Ok(Self { folder: folder.into(), html, pictures: Vec::new(), figures: 0 })
    }

    fn element(&mut self, tag: &str, attributes: &str, text: &str) {
        self.html += &format!("<{tag}{attributes}>{}</{tag}>\n", escaped(text));
    }

    pub fn heading(&mut self, text: &str) {
        self.element("h2", "", text);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.element("p", "", text);
    }

    pub fn warning(&mut self, text: &str) {
        self.element("p", " class=\"warning\"", text);
    }

    pub fn listing(&mut self, text: &str) {
        self.element("pre", "", text);
    }

    pub fn table<Row: IntoIterator<Item = String>>(
        &mut self,
        headings: &[String],
        rows: impl IntoIterator<Item = Row>,
    ) {
        self.html += "<div class=\"table\"><table><tr>";
        headings.iter().for_each(|heading| self.element("th", "", heading));
        for row in rows {
            self.html += "</tr><tr>";
            row.into_iter().for_each(|cell| self.element("td", "", &cell));
        }
        self.html += "</tr></table></div>\n";
    }

    /// The picture also goes into a file of its own, whose path this gives.
    pub fn picture(&mut self, name: &str, description: &str, png: &[u8]) -> PathBuf {
        let (description, data) = (escaped(description), BASE64_STANDARD.encode(png));
        self.html += &format!("<img alt=\"{description}\" src=\"data:image/png;base64,{data}\">\n");
        self.attach(name, png.into());
        picture_path(&self.folder, name)
    }

    /// A picture that only goes into a file of its own.
    pub fn attach(&mut self, name: &str, png: Vec<u8>) {
        self.pictures.push((PICTURE, picture_path(&self.folder, name), png));
    }

    /// A numbered figure, which also goes into a file of its own.
    pub fn drawing(&mut self, name: &str, caption: &str, svg: String) {
        self.figures += 1;
        let (caption, data) = (escaped(caption), BASE64_STANDARD.encode(&svg));
        self.html += &format!(
            "<figure><img alt=\"{caption}\" src=\"data:image/svg+xml;base64,{data}\"><figcaption>Figure {}. {caption}</figcaption></figure>\n",
            self.figures
        );
        self.pictures.push((DRAWING, drawing_path(&self.folder, name), svg.into()));
    }

    /// In place of any earlier page in the folder, and of its pictures of the same names.
    pub fn write(mut self) -> Result<PathBuf> {
        report_files::claim(&self.folder, &[])?;
        self.pictures.iter().try_for_each(|(signature, path, _)| signature.claim(path))?;
        self.pictures.iter().try_for_each(|(signature, path, bytes)| signature.write(path, bytes))?;
        self.html += &format!("<footer>Made by halite {HALITE_VERSION}.</footer>\n</body></html>\n");
        let path = self.folder.join(PAGE_NAME);
        PAGE.write(&path, &self.html).map(|()| path)
    }
}
