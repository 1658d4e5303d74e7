//! An SVG drawing with its title and caption, rendered into a page or as a file.

use askama::Template;
use askama::filters::HtmlSafe;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::markup::Markup;

const STYLE: &str = include_str!("assets/figure.css");

/// The width of a figure in pixels, unless its content needs more.
pub(crate) const WIDTH: f64 = 1100.0;

/// A chart or graph with its title and caption.
pub struct Figure {
    pub(crate) title: String,
    pub(crate) caption: String,
    /// Width and height in pixels.
    size: (f64, f64),
    /// The children of the `<svg>` element.
    content: Markup,
    /// The positions of the time slider, which is shown if there are two or more.
    frame_labels: Vec<String>,
}

#[derive(Template)]
#[template(path = "figure.svg")]
struct SvgElement<'a> {
    figure: &'a Figure,
    content: &'a Markup,
    /// The style sheet of a stand-alone file.
    style: Option<Markup>,
}

impl HtmlSafe for SvgElement<'_> {}

#[derive(Template)]
#[template(path = "figure.html")]
struct FigureElement<'a> {
    figure: &'a Figure,
    svg: SvgElement<'a>,
    min_width: Option<f64>,
}

impl Figure {
    pub(crate) fn new(title: &str, caption: &str, size: (f64, f64), content: &impl Template) -> Self {
        let content = Markup::render(content);
        Self { title: title.into(), caption: caption.into(), size, content, frame_labels: Vec::new() }
    }

    /// Adds a time slider, set to the last frame.
    pub(crate) fn with_slider(self, frame_labels: Vec<String>) -> Self {
        Self { frame_labels, ..self }
    }

    /// The title as a file name: lower-case ASCII words joined by hyphens, at most 60 characters.
    pub fn file_stem(&self) -> String {
        let words = self.title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("-").to_ascii_lowercase().chars().take(60).collect()
    }

    /// Renders a stand-alone SVG file. Image editors do not support CSS variables, so attributes hold the colours of
    /// the light theme, and style rules map them back to the variables for browsers.
    pub fn render_svg(&self) -> String {
        let (mut content, mut style) = (self.content.clone(), STYLE.to_owned());
        let light_theme = STYLE.split("@media").next().unwrap_or_default();
        let colours = light_theme.split("--").skip(1).filter_map(|rest| rest.split_once(';')?.0.split_once(": "));
        for (name, colour) in colours {
            content.replace_attribute_value(&format!("var(--{name})"), colour);
            for property in ["fill", "stroke"] {
                style += &format!("[{property}=\"{colour}\"]{{{property}:var(--{name})}}");
            }
        }
        Markup::render(&SvgElement { figure: self, content: &content, style: Some(Markup::from_trusted(style)) }).into()
    }

    /// Encodes the SVG file for a data URL.
    pub(crate) fn encode_base64(&self) -> String {
        BASE64_STANDARD.encode(self.render_svg())
    }

    /// Renders a `<figure>` element that shrinks only while its text stays legible, and then scrolls.
    pub(crate) fn render_with_min_width(&self) -> Markup {
        self.render_element(Some(0.6 * self.size.0))
    }

    /// Renders a `<figure>` element without inline style, for a page whose Content-Security-Policy forbids it.
    /// That page must set the CSS variable `--min-width`.
    pub fn render_fragment(&self) -> Markup {
        self.render_element(None)
    }

    fn render_element(&self, min_width: Option<f64>) -> Markup {
        let svg = SvgElement { figure: self, content: &self.content, style: None };
        Markup::render(&FigureElement { figure: self, svg, min_width })
    }
}
